"""Writes the models and checkpoints beside this script. Run it with a Python that has TensorFlow."""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def checkpoints():
    """Every dtype in one shard, and a tensor that is cut into slices over three shards."""
    numbers = np.arange(6).reshape(2, 3)
    dtypes = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
    tensors = {name: tf.cast(numbers, name) for name in [*dtypes.split(), "complex64", "complex128"]}
    tensors |= {"words": [b"", b"a\0b", b"x" * 200], "scalar": 2.5, "empty": tf.zeros([0, 4])}
    tf.raw_ops.SaveV2(
        prefix="checkpoints/dtypes",
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )
    grid = np.arange(300, dtype=np.int16).reshape(100, 3)
    slices = {"0,70:-": grid[:70], "70,30:0,1": grid[70:, :1], "70,30:1,2": grid[70:, 1:]}
    parts = [f"checkpoints/parts/{i}" for i in range(len(slices))]
    for part, (spec, values) in zip(parts, slices.items(), strict=True):
        tf.raw_ops.SaveV2(prefix=part, tensor_names=["grid"], shape_and_slices=[f"100 3 {spec}"], tensors=[values])
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix="checkpoints/sliced")


def affine():
    """TF2: two signatures, several inputs and outputs, and an input with a default."""
    model = tf.Module()
    model.weights = tf.Variable([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    model.bias = tf.Variable([0.5, -0.5])
    rows = tf.TensorSpec([None, 3], tf.float32)
    one = tf.constant(1)

    @tf.function(input_signature=[rows, tf.TensorSpec([], tf.int32)])
    def serve(x, times=one):
        y = x @ model.weights * tf.cast(times, tf.float32) + model.bias
        return {"y": y, "total": tf.reduce_sum(y)}

    @tf.function(input_signature=[rows])
    def negate(x):
        return {"negated": -x}

    tf.saved_model.save(model, "affine", signatures={"serving_default": serve, "negate": negate})


def trainable():
    """TF2: a signature that updates one variable and only reads another."""
    model = tf.Module()
    model.weights = tf.Variable([1.0, 2.0], name="weights")
    model.rate = tf.Variable(0.5, name="rate")
    vector = [tf.TensorSpec([2], tf.float32)]

    @tf.function(input_signature=vector)
    def train(target):
        error = model.weights - target
        model.weights.assign_sub(model.rate * error)
        return {"loss": tf.reduce_sum(error * error)}

    tf.saved_model.save(model, "trainable", signatures={"train": train})


def vocabulary():
    """TF2: a table that the init op fills from an asset."""
    model = tf.Module()
    lines = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
    model.table = tf.lookup.StaticHashTable(lines, -1)
    serve = tf.function(lambda words: {"ids": model.table[words]}, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(model, "vocabulary", signatures=serve)


def legacy(folder, as_text):
    """TF1: partitioned ref variables, an asset that legacy_init_op reads, and two sets of tags."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], name="x")
        scale = v1.get_variable(
            "scale",
            [4],
            initializer=v1.constant_initializer(3.0),
            partitioner=v1.fixed_size_partitioner(2),
            use_resource=False,
        )
        path = tf.constant("words.txt", name="path")
        text = v1.Variable("", name="text", collections=[], use_resource=False)
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * scale, "text": tf.identity(text)})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            assets_collection=[path],
            legacy_init_op=tf.group(text.assign(tf.io.read_file(path))),
        )
        v1.get_default_graph().clear_collection("saved_model_main_op")
        builder.add_meta_graph(["train", "gpu"], saver=v1.train.Saver())
        builder.save(as_text)


def main():
    os.chdir(Path(__file__).parent)
    for folder in ("checkpoints", "affine", "trainable", "vocabulary", "legacy", "legacy_text"):
        shutil.rmtree(folder, ignore_errors=True)
    Path("words.txt").write_text("zero\none\ntwo\n")
    checkpoints()
    affine()
    trainable()
    vocabulary()
    legacy("legacy", as_text=False)
    legacy("legacy_text", as_text=True)
    for unused in [Path("words.txt"), *Path().glob("*/fingerprint.pb")]:
        unused.unlink()


if __name__ == "__main__":
    main()

"""Writes the benchmark's models as SavedModels. Runs in the reference's Python, with make.py on its path.

make_models.py FOLDER NAME...
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import make
import tensorflow as tf
from keras import layers

# The input's shape, the function, and its variables.
Model = tuple[tuple[int | None, ...], Callable[[Any], Any], list[Any]]


def audio_net() -> Model:
    parts = [layers.Conv1D(32, 80, strides=4), layers.BatchNormalization(), layers.ReLU(), layers.MaxPooling1D(4)]
    for dilation in (1, 2, 4):
        parts += [layers.Conv1D(48, 3, padding="causal", dilation_rate=dilation, activation="tanh")]
    for channels in (64, 96):
        parts += [layers.SeparableConv1D(channels, 9, padding="same", activation="swish"), layers.AveragePooling1D(2)]
    return make.stack((1, 16000, 1), *parts, layers.GlobalAveragePooling1D(), layers.Dense(35))


def unet() -> Model:
    def block(x: Any, channels: int) -> Any:
        for _ in range(2):
            x = layers.Conv2D(channels, 3, padding="same", activation="relu")(x)
        return x

    x = image = keras.Input((128, 128, 3))
    skips = []
    for channels in (16, 32, 64):
        skips.append(block(x, channels))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, 128)
    for skip in reversed(skips):
        larger = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
        x = block(layers.Concatenate()([larger, skip]), skip.shape[-1])
    return make.served(keras.Model(image, layers.Conv2D(3, 1, activation="softmax")(x)), (1, 128, 128, 3))


def convnext() -> Model:
    x = image = keras.Input((160, 160, 3))
    for stride, channels, depth in ((4, 40, 2), (2, 80, 2), (2, 160, 4), (2, 320, 2)):
        x = layers.LayerNormalization()(layers.Conv2D(channels, stride, strides=stride)(x))
        for _ in range(depth):
            mixed = layers.LayerNormalization()(layers.DepthwiseConv2D(7, padding="same")(x))
            x = x + layers.Dense(channels)(layers.Dense(4 * channels, activation="gelu")(mixed))
    return make.served(keras.Model(image, layers.Dense(100)(layers.GlobalAveragePooling2D()(x))), (1, 160, 160, 3))


def n_body() -> Model:
    def step(x: Any) -> Any:
        position, velocity, mass = x[:, :3], x[:, 3:6], x[:, 6]
        offset = position[None] - position[:, None]
        pull = mass * (tf.reduce_sum(offset**2, -1) + 1e-2) ** -1.5
        velocity += 1e-3 * tf.reduce_sum(offset * pull[..., None], 1)
        return tf.concat([position + 1e-3 * velocity, velocity], 1)

    return (1000, 7), step, []


def train_mlp() -> Model:
    hidden = [layers.Dense(width, activation="relu") for width in (512, 256)]
    return make.training_step(keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)]), (128, 784))


def train_transformer() -> Model:
    x = tokens = keras.Input((40, 64))
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, activation="gelu")(x)))
    return make.training_step(keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x))), (16, 40, 64))


def translator() -> Model:
    """A recurrent encoder and decoder, with attention between them."""
    source = keras.Input((30, 64))
    memory, *state = layers.LSTM(192, return_sequences=True, return_state=True)(source)
    decoded = layers.LSTM(192, return_sequences=True)(source[:, :25], initial_state=state)
    joined = layers.Concatenate()([decoded, layers.Attention()([decoded, memory])])
    return make.served(keras.Model(source, layers.Dense(2000, activation="softmax")(joined)), (4, 30, 64))


def tagger() -> Model:
    cells = [layers.Bidirectional(layers.GRU(128, return_sequences=True)) for _ in range(2)]
    return make.stack((1, 120, 50), *cells, layers.Dense(20, activation="softmax"))


def wavenet() -> Model:
    sound = keras.Input((4000, 1))
    x, skips = layers.Conv1D(32, 2, padding="causal")(sound), []
    for dilation in (1, 2, 4, 8, 16, 32, 64, 128):
        signal, gate = (
            layers.Conv1D(32, 2, padding="causal", dilation_rate=dilation, activation=activation)(x)
            for activation in ("tanh", "sigmoid")
        )
        skips.append(layers.Conv1D(32, 1)(signal * gate))
        x = x + skips[-1]
    return make.served(keras.Model(sound, layers.Conv1D(64, 1)(layers.ReLU()(layers.Add()(skips)))), (1, 4000, 1))


def heat_flow() -> Model:
    def steps(u: Any) -> Any:
        for _ in range(8):
            wide = tf.pad(u, [[1, 1], [1, 1]])
            u += 0.2 * (wide[2:, 1:-1] + wide[:-2, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2] - 4 * u)
        return u

    return (500, 500), steps, []


def k_means() -> Model:
    def step(points: Any) -> Any:
        nearest = tf.argmin(tf.reduce_sum(tf.square(points[:, None] - points[None, :50]), -1), 1)
        return tf.math.unsorted_segment_mean(points, nearest, 50)

    return (5000, 16), step, []


def train_separable() -> Model:
    parts = [keras.Input((32, 32, 3)), layers.Conv2D(24, 3, padding="same")]
    for channels in (48, 96):
        parts += [layers.BatchNormalization(), layers.ReLU(), layers.SeparableConv2D(channels, 3, 2, "same")]
    model = keras.Sequential([*parts, layers.GlobalAveragePooling2D(), layers.Dense(10)])
    return make.training_step(model, (32, 32, 32, 3))


def batch_of_32(name: str) -> Model:
    shape, function, variables = make.WORKLOADS[name]()
    return (32, *shape[1:]), function, variables


MODELS: dict[str, Callable[[], Model]] = {
    **make.WORKLOADS,
    "gru": lambda: make.stack((1, 150, 40), layers.GRU(192, return_sequences=True), layers.GRU(96), layers.Dense(12)),
    "bidirectional_lstm": lambda: make.stack(
        (8, 60, 100), layers.Bidirectional(layers.LSTM(100, return_sequences=True)), layers.Dense(17, "softmax")
    ),
    "audio_net": audio_net,
    "unet": unet,
    "densenet121": lambda: make.image_net(keras.applications.DenseNet121),
    "convnext": convnext,
    "odd_encoder": lambda: make.encoder(depth=3, width=312, heads=12, length=77),
    "n_body": n_body,
    "train_mlp": train_mlp,
    "train_transformer": train_transformer,
    "translator": translator,
    "tagger": tagger,
    "wavenet": wavenet,
    "mobilenet_v3": lambda: make.image_net(keras.applications.MobileNetV3Small),
    "heat_flow": heat_flow,
    "k_means": k_means,
    "train_separable": train_separable,
    "lstm_any_length": lambda: make.stack(
        (1, None, 64), layers.LSTM(128, return_sequences=True), layers.LSTM(128), layers.Dense(10)
    ),
    "encoder_any_length": lambda: make.encoder(depth=2, width=128, heads=2, length=None),
}


def write_without_answer(folder: Path, build: Callable[[], Model]) -> None:
    """For a model with an open size, which make.py cannot draw an input for."""
    keras.utils.set_random_seed(1)
    shape, function, variables = build()
    module = tf.Module()
    module.weights = [variable.value for variable in variables]
    signature = tf.function(lambda x: {"y": function(x)}).get_concrete_function(tf.TensorSpec(shape, name="x"))
    tf.saved_model.save(module, str(folder), signatures=signature)


def export(root: Path, name: str) -> None:
    write = write_without_answer if name.endswith("_any_length") else make.write
    unfinished = root / f"{name}.partial"
    write(unfinished, MODELS.get(name, lambda: batch_of_32(name.removesuffix("_batch32"))))
    unfinished.rename(root / name)


if __name__ == "__main__":
    for model in sys.argv[2:]:
        export(Path(sys.argv[1]), model)

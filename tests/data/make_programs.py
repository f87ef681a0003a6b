#!/usr/bin/env python3
"""Writes programs.npz: graphs as TensorFlow's Python API builds them, with TensorFlow's answers. Needs TensorFlow.

Each program takes a float32 matrix `x` of three columns, and is run on each of INPUTS in one session. It is built
twice: with Switch and Merge control flow and ref variables, and with functional control flow and resource variables.
"""

from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

INPUTS = [np.random.RandomState(rows).uniform(-1, 1, (rows, 3)).astype("f4") for rows in (4, 1, 6, 4)]
PROGRAMS = []


def program(build):
    PROGRAMS.append(build)
    return build


def weights(*shape):
    return tf.Variable(np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype("f4"))


def with_gradients(y, *xs):
    return [y, *map(tf.convert_to_tensor, tf.gradients(y, xs))]


@program
def recurrent_cell(x):
    w = weights(3, 3)
    states = tf.scan(lambda h, row: tf.tanh(row + tf.linalg.matvec(w, h)), x, tf.zeros(3))
    return with_gradients(states, x, w)


@program
def conditional_in_a_map(x):
    return with_gradients(tf.map_fn(lambda row: tf.cond(row[0] > 0, lambda: row * row, lambda: tf.sin(row)), x), x)


@program
def loop_in_a_conditional(x):
    def power():
        return tf.while_loop(lambda i, _: i < tf.shape(x)[0], lambda i, y: (i + 1, y * x), [0, x])[1]

    return with_gradients(tf.cond(tf.shape(x)[0] > 3, power, lambda: -x), x)


@program
def nested_loops(x):
    return with_gradients(tf.map_fn(lambda row: tf.foldl(lambda a, b: a * b + b, row), x), x)


@program
def loop_until_small(x):
    return tf.while_loop(lambda _, y: tf.norm(y) > 0.01, lambda i, y: (i + 1, y * 0.7), [0, x])


@program
def growing_decoder(x):
    def step(i, kept, array):
        row = x[i : i + 1]
        return i + 1, tf.concat([kept, row], 0), array.write(i, tf.boolean_mask(row[0], row[0] > 0))

    array = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 3]), tf.TensorShape(None)]
    _, kept, array = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, [0, tf.zeros([0, 3]), array], shapes)
    return kept, array.concat()


@program
def cases(x):
    rows = tf.shape(x)[0]
    first = tf.case([(rows > 5, lambda: x + 1), (rows > 3, lambda: x * 2)], default=lambda: x)
    return with_gradients(tf.switch_case(rows % 3, [lambda: first, lambda: tf.exp(first), lambda: -first]), x)


@program
def updates_in_control_flow(x):
    total = tf.Variable(0.0)

    def step(i):
        added = tf.cond(x[i, 0] > 0, lambda: tf.identity(total.assign_add(x[i, 1])), lambda: tf.constant(0.0))
        with tf.control_dependencies([added]):
            return i + 1

    with tf.control_dependencies([tf.while_loop(lambda i: i < tf.shape(x)[0], step, [0], parallel_iterations=1)]):
        return [total.read_value()]


@program
def assertions(x):
    with tf.control_dependencies([tf.assert_less(x, 2.0), tf.assert_rank(x, 2)]):
        return [tf.strings.to_number(tf.strings.as_string(x, precision=3))]


@program
def training(x):
    table, dense = weights(8, 3), weights(3, 2)
    hidden = tf.nn.embedding_lookup(table, tf.cast(x[:, 0] * 3 + 4, tf.int32)) + x
    loss = tf.reduce_mean(tf.square(tf.foldl(lambda h, row: tf.tanh(h + row), hidden)[None] @ dense - 1))
    averages = tf.train.ExponentialMovingAverage(0.9)
    with tf.control_dependencies([tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.create_global_step())]):
        averaged = averages.apply([dense])
    with tf.control_dependencies([averaged]):
        return loss + 0, table.read_value() + 0, averages.average(dense).read_value() + 0


def record(build):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3], "x")
        outputs = [tf.identity(y, f"y{i}") for i, y in enumerate(build(x))]
        session.run(tf.group(tf.global_variables_initializer(), name="start"))
        arrays = {"graph": np.frombuffer(graph.as_graph_def().SerializeToString(), np.uint8)}
        for run, value in enumerate(INPUTS):
            arrays |= {f"{run}/x": value} | {f"{run}/y{i}": y for i, y in enumerate(session.run(outputs, {x: value}))}
    return arrays


def main():
    tf.disable_eager_execution()
    arrays = {}
    for style, switches in {
        "old": (tf.disable_control_flow_v2, tf.disable_resource_variables),
        "new": (tf.enable_control_flow_v2, tf.enable_resource_variables),
    }.items():
        for switch in switches:
            switch()
        for build in PROGRAMS:
            arrays |= {f"{style}_{build.__name__}/{key}": value for key, value in record(build).items()}
    np.savez_compressed(Path(__file__).with_name("programs.npz"), **arrays)


if __name__ == "__main__":
    main()

"""Runs stock TensorFlow's Python package as the client of two Millrace workers, and compares with its local answers.

    unshare --map-root-user --net TENSORFLOW_PYTHON tensorflow_client.py build/bin/millrace

TensorFlow's own server listens on every interface, which is why this wants a network namespace.
"""

import contextlib
import os
import subprocess
import sys

import numpy as np
import tensorflow as tf

ADDRESSES = ["127.0.0.1:2221", "127.0.0.1:2222"]
CLIENT = "/job:localhost/task:0"


def ops(first, second):
    with tf.device(first):
        product = tf.matmul([[1.0, 2], [3, 4]], [[1.0, 2], [3, 4]])
        text = tf.strings.length(tf.strings.join(["a", "bc"]))
    with tf.device(second):
        large = tf.range(3_000_000, dtype=tf.float32) + product[0, 0]
    with tf.device(first):
        return product, text, -large


def variable_update(first, second):
    with tf.device(first):
        variable = tf.Variable([1.0, 2])
    variable.assign_add([10.0, 20])
    return [variable.read_value()]


def function_on_each_task(first, second):
    with tf.device(first):
        variable = tf.Variable([1.0, 2])
    step = tf.function(lambda x: tf.tanh(tf.sin(tf.cos(variable.assign_add(x)))))
    results = [step(tf.constant([1.0, 1]))]
    for where in first, second:
        with tf.device(where):
            results.append(step(results[-1]))
    return [*results, variable.read_value()]


def function_across_tasks(first, second):
    @tf.function
    def there_and_back(x):
        for where in first, second, CLIENT, second, first:
            with tf.device(where):
                x = tf.exp(tf.cos(tf.sin(x))) + x
        return x

    return [there_and_back(tf.constant([1.0, 2]))]


def branches_and_loops_across_tasks(first, second):
    with tf.device(first):
        total = tf.Variable(0.0)

    @tf.function
    def count(limit):
        x = 1.0
        for i in tf.range(limit):
            for _ in tf.range(2):
                total.assign_add(x)
            if i % 3 == 0:
                with tf.device(second):
                    x = tf.sqrt(x + total)
        return tf.switch_case(limit % 2, [lambda: x + total, lambda: x - total])

    results = [count(tf.constant(limit)) for limit in (0, 25)]
    with tf.device(second):
        return [*results, count(tf.constant(4))]


def training(first, second):
    generator = np.random.default_rng(0)
    x, y = (tf.constant(generator.random(shape), tf.float32) for shape in ([8, 6, 6, 2], [8, 3]))
    with tf.device(first):
        weights = [
            tf.Variable(generator.normal(0, 0.2, s), dtype=tf.float32) for s in ([3, 3, 2, 4], [4], [64, 3], [3])
        ]

    @tf.function
    def step():
        with tf.device(second), tf.GradientTape() as tape:
            hidden = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, weights[0], 1, "VALID"), weights[1]))
            scores = tf.nn.softmax(tf.nn.bias_add(tf.reshape(hidden, [8, -1]) @ weights[2], weights[3]))
            loss = tf.reduce_mean((scores - y) ** 2)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.5 * gradient)
        return loss

    return [*(step() for _ in range(3)), *(weight.read_value() for weight in weights)]


def failure(first, second):
    @tf.function
    def divide(x):
        with tf.device(first):
            quotient = 6 // x
        with tf.device(second):
            return quotient + 1

    with contextlib.suppress(tf.errors.InvalidArgumentError):
        divide(tf.constant(0)).numpy()
        raise AssertionError("a division by zero succeeded")
    return [divide(tf.constant(2))]


def main(millrace):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ["no_proxy"] = "localhost,127.0.0.1"
    with contextlib.ExitStack() as workers:
        for task in "01":
            command = millrace, "worker", "--cluster", "worker=" + ",".join(ADDRESSES), "--task", task
            workers.callback(subprocess.Popen(command).kill)
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": ADDRESSES}))
        for scenario in (
            *(ops, variable_update, function_on_each_task, function_across_tasks),
            *(branches_and_loops_across_tasks, training, failure),
        ):
            remote = scenario("/job:worker/task:0", "/job:worker/task:1")
            for got, want in zip(remote, scenario(CLIENT, CLIENT), strict=True):
                np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-6)
            print("ok", scenario.__name__, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

"""Runs stock TensorFlow's Python package as the client of two Millrace workers, and compares with its local answers.

    unshare --map-root-user --net TENSORFLOW_PYTHON tensorflow_client.py build/bin/millrace

TensorFlow's own server listens on every interface, which is why this wants a network namespace. Run it with
TF_ENABLE_ONEDNN_OPTS at both 0 and 1, since the default depends on the CPU.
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


def variable_of_the_client(first, second):
    with tf.device(CLIENT):
        variable = tf.Variable([1.0, 2])
    with tf.device(first):
        results = [tf.function(lambda x: variable.assign_add(x) * x)(tf.constant([3.0, 4]))]
    # The client does not wait for a remote call by itself.
    results[0].numpy()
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


def layers_that_the_client_fuses(first, second):
    generator = np.random.default_rng(1)
    x = tf.constant(generator.normal(size=[2, 8, 8, 4]), tf.float32)
    with tf.device(first):
        kernel, depthwise, bias, scale = (
            tf.Variable(generator.normal(0, 0.3, s), dtype=tf.float32) for s in ([3, 3, 4, 4], [3, 3, 4, 1], [4], [4])
        )
        layer_norm = tf.keras.layers.LayerNormalization()
        layer_norm.build([2, 64, 4])
    gamma, beta = (tf.constant(generator.normal(size=[1, 1, 1, 4]), tf.float32) for _ in range(2))

    def forward(x):
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        a = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(padded, kernel, 1, "VALID"), bias))
        b = tf.nn.conv2d(tf.pad(a, [[0, 0], [2, 0], [0, 2], [0, 0]]), kernel, 1, "VALID")
        c = tf.nn.relu6(tf.nn.bias_add(tf.nn.depthwise_conv2d(b, depthwise, [1] * 4, "SAME"), bias))
        d = tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(c * tf.sigmoid(c), scale, bias)[0])
        mean, variance = tf.nn.moments(d, [1, 2], keepdims=True)
        e = tf.nn.leaky_relu(tf.nn.batch_normalization(d, mean, variance, beta, gamma, 1e-3))
        rows = layer_norm(tf.reshape(e * tf.tanh(tf.nn.softplus(e)), [2, 64, 4]))
        heads = tf.transpose(tf.reshape(rows, [2, 64, 2, 2]), [0, 2, 1, 3])
        scores = tf.nn.softmax(tf.matmul(heads, heads, transpose_b=True) * 0.5 + tf.ones([2, 1, 64, 64]))
        pooled = tf.nn.avg_pool2d(tf.nn.max_pool2d(tf.nn.gelu(e), 2, 2, "SAME"), 2, 1, "VALID")
        return tf.einsum("bhqk,bhkd->bqd", scores, heads), pooled

    def gradients(x):
        with tf.GradientTape() as tape:
            loss = sum(tf.reduce_mean(y * y) for y in forward(x))
        return tape.gradient(loss, [kernel, depthwise, bias, scale])

    with tf.device(first):
        results = [*tf.function(forward)(x), *tf.function(gradients)(x)]
    # Rounding differs between the two libraries, and matters only beside a result's largest elements.
    return [y / tf.reduce_max(tf.abs(y)) + 2 for y in results]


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
            *(ops, variable_update, function_on_each_task, variable_of_the_client, function_across_tasks),
            *(branches_and_loops_across_tasks, training, layers_that_the_client_fuses, failure),
        ):
            remote = scenario("/job:worker/task:0", "/job:worker/task:1")
            for got, want in zip(remote, scenario(CLIENT, CLIENT), strict=True):
                np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-4, atol=1e-6)
            print("ok", scenario.__name__, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

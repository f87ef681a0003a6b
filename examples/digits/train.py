"""Trains the demo's digit recogniser with TensorFlow, and writes model/ and held_out.txt beside this script.

usage: python train.py DIGITS_CSV_GZ

The argument is sklearn/datasets/data/digits.csv.gz from scikit-learn; README.md credits the data.
"""

import shutil
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

SIDE = 8
DARKEST = 16
HELD_OUT = 360
EPOCHS = 60
BATCH = 64


class Recogniser(tf.Module):
    """Two convolutions, a pooling and two dense layers."""

    def __init__(self) -> None:
        shapes = [(3, 3, 1, 16), (3, 3, 16, 32), (32 * (SIDE // 2) ** 2, 64), (64, 10)]
        self.kernels = [tf.Variable(keras.initializers.HeNormal()(shape)) for shape in shapes]
        self.biases = [tf.Variable(tf.zeros(shape[-1])) for shape in shapes]

    def logits(self, pixels: tf.Tensor, dropout: float = 0.0) -> tf.Tensor:
        x = pixels[..., None] / DARKEST
        for layer in (0, 1):
            x = tf.nn.relu(tf.nn.conv2d(x, self.kernels[layer], 1, "SAME") + self.biases[layer])
        x = tf.reshape(tf.nn.max_pool2d(x, 2, 2, "VALID"), [-1, self.kernels[2].shape[0]])
        x = tf.nn.relu(tf.nn.dropout(x, dropout) @ self.kernels[2] + self.biases[2])
        return x @ self.kernels[3] + self.biases[3]

    @tf.function(input_signature=[tf.TensorSpec([None, SIDE, SIDE], tf.float32, name="pixels")])
    def serve(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"probabilities": tf.nn.softmax(self.logits(pixels))}


def train(model: Recogniser, pixels: np.ndarray, labels: np.ndarray) -> None:
    optimizer = keras.optimizers.Adam(2e-3)

    @tf.function(reduce_retracing=True)
    def step(pixels: tf.Tensor, labels: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model.logits(pixels, dropout=0.4))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    for _ in range(EPOCHS):
        for batch in np.array_split(np.random.permutation(len(labels)), len(labels) // BATCH):
            step(pixels[batch], labels[batch])


def main() -> None:
    keras.utils.set_random_seed(0)
    rows = np.loadtxt(sys.argv[1], delimiter=",", dtype=np.int32)
    pixels, labels = rows[:, :-1].reshape(-1, SIDE, SIDE).astype(np.float32), rows[:, -1]
    model = Recogniser()
    train(model, pixels[:-HELD_OUT], labels[:-HELD_OUT])
    guesses = model.serve(pixels[-HELD_OUT:])["probabilities"].numpy().argmax(axis=1)
    print(f"{np.sum(guesses == labels[-HELD_OUT:])} of {HELD_OUT} held-out digits are recognised")

    here = Path(__file__).parent
    shutil.rmtree(here / "model", ignore_errors=True)
    tf.saved_model.save(model, str(here / "model"), signatures=model.serve)
    np.savetxt(here / "held_out.txt", rows[-HELD_OUT:], fmt="%d")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Exports Keras layers and applications with random weights, each with TensorFlow's answer, for check.py.

Needs TensorFlow and Keras 3. What is already in the folder is kept.
"""

import argparse
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from samples import Sample, all_samples, floats, unsampled_layers


def disturb(layer: keras.Layer) -> None:
    """Biases and scales start out as zeros and ones, which would hide a fault."""
    for weight in layer.trainable_weights:
        if np.ptp(weight.numpy()) == 0:
            weight.assign_add(floats(*weight.shape, low=-0.2, high=0.2))


def export(sample: Sample, folder: Path) -> None:
    keras.utils.set_random_seed(0)
    made, inputs = sample.make(), [tf.constant(x) for x in sample.inputs]
    archive = keras.export.ExportArchive()
    if not isinstance(made, keras.Model):
        sample.apply(made, *inputs)
    for layer in tf.nest.flatten(made):
        disturb(layer)
        archive.track(layer)

    def serve(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        return {f"y{i}": y for i, y in enumerate(tf.nest.flatten(sample.apply(made, *inputs)))}

    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    archive.add_endpoint("serve", serve, specs)
    archive.write_out(str(folder), verbose=False)
    # From the saved model, since some layers make random choices whenever they are traced.
    loaded, arrays = tf.saved_model.load(str(folder)), {spec.name: x for spec, x in zip(specs, inputs, strict=True)}
    arrays |= loaded.signatures["serving_default"](**arrays)
    plain = {key: x.numpy().astype(bytes) if x.dtype == tf.string else x.numpy() for key, x in arrays.items()}
    np.savez(folder / "arrays.npz", **plain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="only these samples")
    options = parser.parse_args()
    faults = [f"{name}: there is no sample of this layer" for name in sorted(unsampled_layers())]
    for sample in all_samples():
        folder = options.folder / sample.name
        if (not options.names or sample.name in options.names) and not (folder / "arrays.npz").exists():
            print(sample.name, flush=True)
            try:
                export(sample, folder)
            except Exception as error:
                faults.append(f"{sample.name}: {error!r:.400}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

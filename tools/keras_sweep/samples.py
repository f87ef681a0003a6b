"""A small use of every built-in Keras layer, and the smallest member of every keras.applications family."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers

APPLICATIONS = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet
    MobileNetV2 MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception"""
# Base classes, and wrappers of other frameworks' models.
NOT_SAMPLED = "Layer Wrapper InputLayer FlaxLayer JaxLayer TorchModuleWrapper TFSMLayer"

random = np.random.RandomState(0)


@dataclasses.dataclass
class Sample:
    name: str
    make: Callable[[], Any]
    inputs: list[np.ndarray]
    # Takes the layer and the inputs.
    apply: Callable[..., Any]


def floats(*shape: int, low: float = -1, high: float = 1) -> np.ndarray:
    return random.uniform(low, high, shape).astype(np.float32)


def signal(axes: int) -> np.ndarray:
    return floats(2, *[11, 9, 7][:axes], 6)


def sample(name: str, *inputs: np.ndarray, apply: Callable[..., Any] | None = None, **options: Any) -> Sample:
    """`name` is a layer's, and may end in a suffix that tells samples apart: "LSTM.backwards"."""
    make = options.pop("make", None) or partial(getattr(layers, name.partition(".")[0]), **options)
    return Sample(name, make, list(inputs), apply or (lambda layer, *x: layer(*x)))


def on_list(layer: Any, *inputs: Any) -> Any:
    return layer(list(inputs))


def in_training(layer: Any, x: Any) -> Any:
    return layer(x, training=True)


def with_padding_masked(layer: Any, x: Any) -> Any:
    return layer(x, mask=x[:, :, 0] > -0.5)


def windowed() -> Iterator[Sample]:
    for axes in (1, 2, 3):
        x, d = signal(axes), f"{axes}D"
        for layer in (f"Conv{d}", f"Conv{d}Transpose"):
            yield sample(layer, x, filters=5, kernel_size=3, strides=2, padding="same", activation="relu")
            yield sample(f"{layer}.valid", x, filters=4, kernel_size=2)
        yield sample(f"Conv{d}.dilated", x, filters=5, kernel_size=3, dilation_rate=2, padding="same")
        yield sample(f"Conv{d}.grouped", x, filters=4, kernel_size=3, groups=2)
        yield sample(f"ConvLSTM{d}", np.stack([x, -x, x], 1), filters=3, kernel_size=3, padding="same")
        for kind in ("Average", "Max"):
            yield sample(f"{kind}Pooling{d}", x, pool_size=3, strides=2, padding="same")
            yield sample(f"{kind}Pooling{d}.channels_first", x, pool_size=2, data_format="channels_first")
            yield sample(f"Global{kind}Pooling{d}", x)
            yield sample(f"Adaptive{kind}Pooling{d}", x, output_size=4)
        yield sample(f"Cropping{d}", x, cropping=2)
        yield sample(f"ZeroPadding{d}", x, padding=2)
        yield sample(f"UpSampling{d}", x, size=2)
        yield sample(f"SpatialDropout{d}", x, apply=in_training, rate=0.4, seed=1)
        if axes < 3:
            yield sample(f"DepthwiseConv{d}", x, kernel_size=3, depth_multiplier=2, strides=2, padding="same")
            yield sample(f"DepthwiseConv{d}.dilated", x, kernel_size=3, dilation_rate=2)
            yield sample(f"SeparableConv{d}", x, filters=5, kernel_size=3)
    yield sample("Conv1D.causal", signal(1), filters=4, kernel_size=3, padding="causal", dilation_rate=2)
    yield sample("UpSampling2D.bilinear", signal(2), size=(2, 3), interpolation="bilinear")


def sequential() -> Iterator[Sample]:
    x = signal(1)
    for name in ("SimpleRNN", "GRU", "LSTM"):
        yield sample(name, x, units=5, return_sequences=True, return_state=True)
        yield sample(f"{name}.masked_backwards", x, apply=with_padding_masked, units=5, go_backwards=True)
    yield sample("GRU.unrolled", x, units=5, unroll=True, reset_after=False)
    cells = layers.SimpleRNNCell, layers.GRUCell, layers.LSTMCell
    yield sample("RNN", x, make=lambda: layers.RNN(layers.StackedRNNCells([cell(4) for cell in cells])))
    yield sample("Bidirectional", x, make=lambda: layers.Bidirectional(layers.LSTM(4, return_sequences=True)))
    yield sample("TimeDistributed", signal(2), make=lambda: layers.TimeDistributed(layers.Dense(3)))
    other = floats(2, 5, 6)
    yield sample("Attention", x, other, apply=on_list, use_scale=True)
    yield sample("AdditiveAttention", x, other, apply=on_list)
    yield sample("MultiHeadAttention", x, other, num_heads=2, key_dim=4)
    causal = lambda layer, x: layer(x, x, use_causal_mask=True)  # noqa: E731
    yield sample("MultiHeadAttention.causal", x, apply=causal, num_heads=2, key_dim=4)
    yield sample("GroupQueryAttention", x, other, head_dim=4, num_query_heads=4, num_key_value_heads=2)
    audio = floats(2, 1000)
    yield sample("MelSpectrogram", audio, fft_length=128, sequence_stride=50, num_mel_bins=12)
    yield sample("STFTSpectrogram", audio[..., None], mode="magnitude", window=None, frame_length=64, fft_length=64)


def plain() -> Iterator[Sample]:
    x = signal(1)
    for name in """ActivityRegularization BatchNormalization ELU Flatten Identity LayerNormalization LeakyReLU Masking
            PReLU ReLU RMSNormalization Softmax UnitNormalization""".split():  # noqa: SIM905
        yield sample(name, x)
    for name in ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract"):
        yield sample(name, x, signal(1), apply=on_list)
    for name in ("AlphaDropout", "Dropout", "GaussianDropout"):
        yield sample(name, x, apply=in_training, rate=0.3, seed=1)
    functions = [f for name, f in vars(keras.activations).items() if callable(f) and "serialize" not in name]
    functions = [f for f in functions if f not in (keras.activations.get, keras.activations.threshold)]
    yield sample(
        "Activation",
        3 * x,
        make=lambda: [layers.Activation(f) for f in functions],
        apply=lambda each, x: [layer(x) for layer in each],
    )
    yield sample("GaussianNoise", x, apply=in_training, stddev=0.3, seed=1)
    yield sample("BatchNormalization.training", signal(2), apply=in_training)
    yield sample("GroupNormalization", signal(2), groups=3)
    yield sample(
        "SpectralNormalization", x, apply=in_training, make=lambda: layers.SpectralNormalization(layers.Dense(3))
    )
    yield sample("Dense", x, units=7, activation="gelu")
    yield sample("EinsumDense", x, equation="abc,cde->abde", output_shape=(None, 2, 4), bias_axes="de")
    yield sample("Dot", x, signal(1), apply=on_list, axes=2, normalize=True)
    yield sample("Lambda", x, function=lambda x: x[:, ::-2] ** 2)
    yield sample("Permute", x, dims=(2, 1))
    yield sample("Reshape", x, target_shape=(-1, 3))
    yield sample("RepeatVector", x[:, 0], n=3)
    yield sample("Normalization", x, mean=floats(6), variance=floats(6, low=0.5))
    yield sample("Discretization", x, bin_boundaries=[-0.5, 0.0, 0.3])


def categorical() -> Iterator[Sample]:
    ids = random.randint(0, 9, (3, 5)).astype(np.int64)
    words = np.array([[b"cat", b"emu"], [b"dog", b""], [b"a rather long name for a bird", b"cat"]], object)
    texts = np.array([b"The cat, the DOG!", b"", b"an emu and a cat"], object)
    yield sample("Embedding", ids, input_dim=9, output_dim=4)
    there_and_back = lambda layer, x: layer(layer(x), reverse=True)  # noqa: E731
    yield sample("ReversibleEmbedding", ids, apply=there_and_back, input_dim=9, output_dim=4)
    for mode in ("one_hot", "multi_hot", "count"):
        yield sample(f"CategoryEncoding.{mode}", ids, num_tokens=9, output_mode=mode)
    yield sample("Hashing", words, num_bins=7)
    yield sample("Hashing.salted", ids, num_bins=7, salt=[1, 2])
    yield sample("HashedCrossing", words[:, 0], ids[:, 0], apply=lambda layer, *x: layer(x), num_bins=11)
    yield sample("IntegerLookup", ids, vocabulary=[3, 5, 7], num_oov_indices=2)
    yield sample("StringLookup", words, vocabulary=["cat", "dog"], num_oov_indices=2)
    yield sample("StringLookup.inverse", ids % 4, vocabulary=["cat", "dog"], invert=True)
    vocabulary = ["cat", "dog", "the", "the cat"]
    yield sample("TextVectorization", texts, vocabulary=vocabulary, output_sequence_length=6)
    yield sample("TextVectorization.count", texts, vocabulary=vocabulary, ngrams=2, output_mode="count")


def images() -> Iterator[Sample]:
    x = floats(3, 16, 20, 3, low=0, high=255)
    yield sample("AutoContrast", x)
    yield sample("Equalization", x)
    yield sample("ContrastLimitedAdaptiveHistogramEqualization", x, tile_grid_size=(2, 2))
    yield sample("CenterCrop", x, height=9, width=12)
    yield sample("Rescaling", x, scale=1 / 127.5, offset=-1)
    yield sample("Pipeline", x, make=lambda: layers.Pipeline([layers.Rescaling(0.5), layers.CenterCrop(8, 8)]))
    for method in ("bilinear", "nearest", "bicubic", "lanczos3"):
        yield sample(f"Resizing.{method}", x, height=23, width=9, interpolation=method)
    yield sample(
        "MaxNumBoundingBoxes",
        x,
        floats(3, 4, 4),
        floats(3, 4),
        apply=lambda layer, x, boxes, labels: layer(
            {"images": x, "bounding_boxes": {"boxes": boxes, "labels": labels}}
        ),
        max_number=6,
        bounding_box_format="xyxy",
    )
    augment = partial(sample, apply=in_training, seed=1)
    for name in """AugMix CutMix MixUp RandAugment RandomElasticTransform RandomErasing RandomFlip RandomGaussianBlur
            RandomGrayscale RandomInvert RandomPerspective""".split():  # noqa: SIM905
        yield augment(name, x)
    for name in ("Brightness", "ColorDegeneration", "Contrast", "Hue", "Rotation", "Saturation", "Sharpness"):
        yield augment(f"Random{name}", x, factor=0.4)
    yield augment("RandomColorJitter", x, brightness_factor=0.2, contrast_factor=0.2, hue_factor=0.2)
    yield augment("RandomCrop", x, height=9, width=12)
    yield augment("RandomPosterization", x, factor=4)
    yield augment("RandomShear", x, x_factor=0.2, y_factor=0.2)
    yield augment("RandomTranslation", x, height_factor=0.2, width_factor=0.3, fill_mode="wrap")
    yield augment("RandomZoom", x, height_factor=0.3, fill_mode="constant")
    yield augment("Solarization", x, addition_factor=0.2, threshold_factor=0.5)


def application(name: str, x: np.ndarray) -> keras.Model:
    model = getattr(keras.applications, name)(
        weights=None, input_shape=x.shape[1:], classes=10, classifier_activation=None
    )
    # With its initial statistics, batch norm lets a deep net's signal fade to nothing.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.concatenate([x, floats(6, *x.shape[1:], low=0, high=255)]), training=True)
    return model


def all_samples() -> list[Sample]:
    # The least size that every family accepts is 75.
    x = floats(2, 75, 83, 3, low=0, high=255)
    models = [sample(f"applications.{name}", x, make=partial(application, name, x)) for name in APPLICATIONS.split()]
    return [*windowed(), *sequential(), *plain(), *categorical(), *images(), *models]


def unsampled_layers() -> set[str]:
    """Layers that this version of Keras has, and that no sample uses."""
    names = [each.name.partition(".")[0] for each in all_samples()]
    names += [*NOT_SAMPLED.split(), "SimpleRNNCell", "GRUCell", "LSTMCell", "StackedRNNCells"]
    classes = {x for x in vars(layers).values() if isinstance(x, type) and issubclass(x, layers.Layer)}
    return {x.__name__ for x in classes - {getattr(layers, name, None) for name in names}}

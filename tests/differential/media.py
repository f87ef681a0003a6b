"""Audio, image files, and the suppression of boxes."""

import struct
import zlib

import numpy as np
from cases import attempt, call, generator, steps
from millrace_testing import Session


@generator(recorded=3)
def audio(r):
    small = r.seed_number < 3
    samples, rate = r.array([r.randint(30, 40 if small else 3000), r.size(2, 1)], low=-1.1, high=1.1), np.int32(16000)
    window = {"window_size": r.pick(24, 30) if small else r.pick(30, 256, 480), "stride": r.pick(7, 160)}
    wanted, squared = {"desired_channels": r.pick(-1, 1, 3), "desired_samples": r.pick(-1, 35)}, r.flip()
    bands = {"filterbank_channel_count": r.pick(13, 40), "upper_frequency_limit": r.pick(4000, 7600)}

    def run(g):
        file = g.op("EncodeWav", samples, rate)
        decoded, found_rate = g.op("DecodeWav", file, **wanted)
        spectrogram = g.op("AudioSpectrogram", decoded, magnitude_squared=squared, **window)
        return Session(g).run([file, decoded, spectrogram, g.op("Mfcc", spectrogram, found_rate, **bands)])

    return steps(f"Mfcc({samples.shape}, {window}, {wanted}, {bands})", run)


def png(r, height, width):
    def chunk(tag, data):
        return struct.pack(">I", len(data)) + tag + data + struct.pack(">I", zlib.crc32(tag + data))

    kind, channels, depth = r.pick((0, 1, 8), (0, 1, 16), (2, 3, 8), (2, 3, 16), (3, 1, 4), (4, 2, 8), (6, 4, 8))
    rows = b"".join(b"\0" + r.bytes(-(-width * channels * depth // 8)) for _ in range(height))
    palette = chunk(b"PLTE", r.bytes(48)) + r.pick(b"", chunk(b"tRNS", r.bytes(9))) if kind == 3 else b""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, kind, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + palette + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def gif(r, height, width):
    def frame(top):
        # Clearing the table before each pixel keeps every code 8 bits long.
        codes = b"".join(bytes([2, 128, r.randint(4)]) for _ in range((height - top) * width))
        control = b"\x21\xf9\x04" + bytes([r.flip(), 0, 0, 2, 0])
        return control + b"," + struct.pack("<HHHHB", 0, top, width, height - top, 0) + b"\x07" + codes + b"\x01\x81\0"

    later = b"".join(frame(r.randint(height)) for _ in range(r.randint(3)))
    return b"GIF89a" + struct.pack("<HHBBB", width, height, 0x86, 0, 0) + r.bytes(384) + frame(0) + later + b";"


def bmp(r, height, width):
    size = r.pick(1, 3, 4)
    pixels = r.bytes(height * (-(-width * size // 4) * 4))
    fields = 54 + len(pixels), 0, 54, 40, width, r.pick(height, -height), 1, 8 * size
    return b"BM" + struct.pack("<IIIIiiHH", *fields) + bytes(24) + pixels


@generator(recorded=24)
def lossless_images(r):
    make, op = r.pick((png, "DecodePng"), (png, "DecodePng"), (gif, "DecodeGif"), (bmp, "DecodeBmp"))
    data, channels = make(r, r.size(4, 1), r.size(5, 1)), r.pick(0, 0, 1, 3, 4)
    data = data[: r.randint(len(data) // 2)] if r.flip(0.1) else data
    dtype = r.pick(np.uint8, np.uint16, np.float32)
    return r.pick(
        call(op, data, **({} if make is gif else {"channels": channels})),
        call("DecodeImage", data, channels=channels, dtype=dtype, expand_animations=r.flip()),
    )


@generator
def encoded_images(r):
    image = r.array([r.size(40, 4), r.size(40, 4), r.pick(1, 3)], np.uint8, 0, 255)
    deep = r.array([3, 4, r.randint(1, 5)], r.pick(np.uint8, np.uint16), 0, 65535)
    writing = {"quality": r.pick(30, 95), "progressive": r.flip(), "chroma_downsampling": r.flip()}
    reading = {"channels": r.pick(0, 1, 3), "fancy_upscaling": r.flip(), "dct_method": r.pick("", "INTEGER_ACCURATE")}
    ratio, window = r.pick(1, 1, 2, 8), np.int32([1, 0, r.pick(2, 30), image.shape[1]])

    def run(g):
        file, session = g.op("EncodeJpeg", image, **writing), Session(g)
        cut = g.op("Substr", file, np.int32(0), g.op("Sub", g.op("StringLength", file), np.int32(9)))
        results = [
            g.op("DecodeJpeg", file, ratio=ratio, **reading),
            g.op("DecodeAndCropJpeg", file, window, **reading),
            g.op("ExtractJpegShape", file),
            g.op("DecodeJpeg", cut),
            g.op("DecodePng", g.op("EncodePng", deep), dtype=deep.dtype),
        ]
        return [attempt(session.run, x) for x in results]

    return steps(f"DecodeJpeg({image.shape}, {writing}, {reading}, {ratio=})", run)


@generator(recorded=12)
def suppression(r):
    count, classes = r.size(8 if r.seed_number < 12 else 400), r.size(3, 1)
    boxes, scores = r.array([count, 4], low=0, high=1), r.array([count], low=0, high=1).round(r.pick(1, 6))
    most, overlap, floor = np.int32(r.size(20)), np.float32(r.pick(0, 0.2, 0.5)), np.float32(r.pick(-np.inf, 0.3))
    limits, pad, sigma = (most, overlap, floor), {"pad_to_max_output_size": r.flip()}, np.float32(r.pick(0, 0.5))
    many = r.array([2, count, r.pick(1, classes), 4], low=-0.2, high=1.2), r.array([2, count, classes], low=0, high=1)
    flags = {"pad_per_class": r.flip(), "clip_boxes": r.flip()}
    return r.pick(
        call("NonMaxSuppression", boxes, scores, most, iou_threshold=overlap),
        call("NonMaxSuppressionV3", boxes, scores, *limits),
        call("NonMaxSuppressionV4", boxes, scores, *limits, **pad),
        call("NonMaxSuppressionV5", boxes, scores, *limits, sigma, **pad),
        call("NonMaxSuppressionWithOverlaps", r.array([count, count], low=0, high=0.6), scores, *limits),
        call("CombinedNonMaxSuppression", *many, most, np.int32(r.size(9, 1)), overlap, floor, **flags),
    )

"""What the command reads besides .npy files, and its progress line."""

import os
import pty
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Graph, run_op
from millrace_testing.command import MILLRACE, freeze, millrace, working_folder  # noqa: F401
from millrace_testing.models import DATA
from numpy.testing import assert_allclose, assert_array_equal

PHOTO = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype=np.uint8)
GREY = PHOTO[..., :1]


def echo(value, dtype="f4", shape=None, *options, status=0):
    graph = Graph()
    graph.op("Identity", graph.placeholder(dtype, shape, "x"), name="y")
    printed = millrace("run", freeze(graph), "--input", value, "--output", "out", *options, status=status)
    return printed if status else np.load("out/y.npy")


def write(contents, name="file"):
    Path(name).write_bytes(contents)
    return name


def png(image):
    return write(run_op("EncodePng", image).item())


def wav(samples):
    with wave.open("sound", "wb") as file:
        file.setparams((samples.shape[1], 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return "sound"


@pytest.mark.parametrize(
    "text, expected",
    [("x=[[1, 2.5], [-3e2, true]]", np.float32([[1, 2.5], [-300, 1]])), ("[1,2]", np.int32([1, 2])),
     ("-3", np.int8(-3)), ("[[], []]", np.zeros((2, 0), "i4")),
     ("[18446744073709551615, 0]", np.uint64([2**64 - 1, 0])),
     ("[9007199254740993, -1]", np.int64([2**53 + 1, -1])), ("true", np.True_), ("[3.0]", np.int64([3])),
     ('[NaN,-Infinity, "Infinity"]', np.float64([np.nan, -np.inf, np.inf])), ("NaN", np.float32("nan"))],
)  # fmt: skip
def test_json_numbers(text, expected):
    assert_array_equal(echo(text, expected.dtype), expected, strict=True)


def test_json_strings_and_files():
    assert echo('["a=b", "\\u6a21,"]', bytes).tolist() == [b"a=b", "模,".encode()]
    assert echo('x="a NaN"', bytes).item() == b"a NaN"
    assert echo(write(b'\xef\xbb\xbf["a"]\r\n', "words.JSON"), bytes).tolist() == [b"a"]
    assert echo(write(b"// Two numbers\n[1,\n 2]")).tolist() == [1, 2]
    assert "[12.5 15.5]" in millrace("run", DATA / "affine", "-i", "x=[[1,0,1]]", "times=2")


@pytest.mark.parametrize(
    "text, dtype, complaint",
    [("[[1], [2, 3]]", "f4", "ragged"), ("[[1], 2]", "f4", "ragged"), ("[1, [2]]", "f4", "ragged"),
     ("[1,", "f4", "not JSON"), ("[1e999]", "f8", "not JSON"), ('{"x": 1}', "f4", "object"), ("[null]", "f4", "null"),
     ('["1"]', "f4", '"1"'), ("[1]", bytes, "takes string"), ("hello", bytes, '"text"'), ("0.5", "i4", "cannot hold"),
     ("[9007199254740993, 1.0]", "i8", "rounded"), ("-9223372036854775809", "i8", "rounded"),
     ("16777217", "f4", "cannot hold"), pytest.param("[" * 50000 + "]" * 50000, "f4", "nest", id="deep")],
)  # fmt: skip
def test_bad_json(text, dtype, complaint):
    assert complaint in echo(text, dtype, status=1)


@pytest.mark.parametrize(
    "image, shape, expected",
    [(PHOTO, None, PHOTO[None]), (PHOTO, [None, 5, 6, 3], PHOTO[None]), (PHOTO, [None, None, 3], PHOTO),
     (PHOTO, [1, 3, 5, 6], PHOTO.transpose(2, 0, 1)[None]), (PHOTO, [None, 90], PHOTO.reshape(1, 90)),
     (GREY, [None, 5, 6], GREY.reshape(1, 5, 6)), (GREY, [5, 6], GREY[..., 0]), (GREY, [5, 6, 3], GREY.repeat(3, 2)),
     (np.dstack([PHOTO, GREY]), [5, 6, 3], PHOTO), (PHOTO, [5, 6, 4], np.dstack([PHOTO, GREY | 255])),
     (np.uint8([[[255, 0, 0], [9, 9, 9]]]), [1, 2, 1], [[[76], [9]]])],
)  # fmt: skip
def test_an_image_takes_the_layout_of_the_input(image, shape, expected):
    assert_array_equal(echo(png(image), "f4", shape), np.float32(expected), strict=True)


def test_image_formats_and_ranges():
    assert_array_equal(echo(png(PHOTO), "u1"), PHOTO[None], strict=True)
    assert_array_equal(echo(png(PHOTO * np.uint16(200)), "u2")[0], PHOTO * np.uint16(200))
    assert_allclose(echo(png(PHOTO), "f4", None, "--pixel-range", "-1,1")[0], PHOTO / 127.5 - 1, atol=1e-7)
    assert "(RGB, from 0 to 1)" in millrace("run", "graph.pb", "-i", "file", "--pixel-range=0,1")
    jpeg = run_op("EncodeJpeg", PHOTO)
    assert_array_equal(echo(write(jpeg.item()))[0], run_op("DecodeJpeg", jpeg))
    assert echo("file", bytes, [None]).tolist() == [jpeg.item()]
    assert "JPEG data is invalid" in echo(write(jpeg.item()[:200]), status=1)


def test_resizing_is_asked_for():
    assert "5 high and 6 wide; add --resize" in echo(png(PHOTO), "f4", [None, 10, 3, 3], status=1)
    assert "--resize" not in echo("file", "f4", [None, 6], "--resize", status=1)
    ramp = png(np.uint8([[[0], [100]]]))
    assert echo(ramp, "u1", [1, 2, 4, 1], "--resize")[0, ..., 0].tolist() == [[0, 25, 75, 100]] * 2


def test_a_sound_takes_the_layout_of_the_input():
    stereo = np.int16([[0, 100], [-32768, 0], [32767, 32767]])
    floats = np.float32(stereo / 32768)
    for shape, expected in [(None, floats), ([1, None, 2], floats[None]), ([None, None], floats.mean(1)[None])]:
        assert_array_equal(echo(wav(stereo), "f4", shape), expected, strict=True)
    assert "8000 Hz, from -1 to 1, the mean of 2 channels" in millrace("run", "graph.pb", "-i", "sound")
    assert echo(wav(stereo[:, :1]), "i2", [None]).tolist() == [0, -32768, 32767]
    assert "3 frames" in echo("sound", "f4", [1, 16000], status=1)
    assert "floats or int16" in echo("sound", "i4", status=1)


def test_progress_shows_on_a_terminal_and_is_wiped():
    ours, theirs = pty.openpty()
    command = [MILLRACE, "profile", DATA / "affine", "--seconds", "0.8"]
    printed = subprocess.check_output(command, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"timing [##" in shown and shown.endswith(b"\r\x1b[K") and b"\x1b" not in printed

"""SaveV2, RestoreV2, MergeV2Checkpoints and the checkpoint reader. TensorFlow wrote tests/data/checkpoints."""

import ctypes as c
import shutil

import numpy as np
import pytest
from millrace_testing import Code, StatusError, checked, dtype_number, raises, run_op, take_tensor, tf, to_bfloat16
from millrace_testing.models import DATA
from numpy.testing import assert_array_equal

NUMBERS = np.arange(6).reshape(2, 3)
PLAIN = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64 complex128"
TENSORS = {name: to_bfloat16(NUMBERS) if name == "bfloat16" else NUMBERS.astype(name) for name in PLAIN.split()} | {
    "words": np.array([b"", b"a\0b", b"x" * 200], object),
    "scalar": np.float32(2.5),
    "empty": np.zeros((0, 4), np.float32),
}
GRID = np.arange(300, dtype=np.int16).reshape(100, 3)


def save(prefix, names, tensors, slices=None):
    run_op("SaveV2", str(prefix), names, slices or [""] * len(names), tensors)


def restore(prefix, name, dtype, part=""):
    return run_op("RestoreV2", str(prefix), [name], [part], dtypes=[dtype])


def read_all(prefix):
    reader = checked("TF_NewCheckpointReader", str(prefix))
    try:
        names = [tf.TF_CheckpointReaderGetVariable(reader, i) for i in range(tf.TF_CheckpointReaderSize(reader))]
        return {name.decode(): take_tensor(checked("TF_CheckpointReaderGetTensor", reader, name)) for name in names}
    finally:
        tf.TF_DeleteCheckpointReader(reader)


@pytest.mark.parametrize("name", TENSORS)
def test_restores_what_tensorflow_saved(name):
    assert_array_equal(restore(DATA / "checkpoints/dtypes", name, TENSORS[name].dtype), TENSORS[name], strict=True)


def test_saves_the_bytes_that_tensorflow_does(tmp_path):
    save(tmp_path / "new/dtypes", list(TENSORS), list(TENSORS.values()))
    shard = "dtypes.data-00000-of-00001"
    assert (tmp_path / "new" / shard).read_bytes() == (DATA / "checkpoints" / shard).read_bytes()
    # The entries are the same too; only the key that stands for their block, near the end, is chosen differently.
    assert (
        (tmp_path / "new/dtypes.index")
        .read_bytes()[:-90]
        .startswith((DATA / "checkpoints/dtypes.index").read_bytes()[:-100])
    )


@pytest.mark.parametrize(
    "part, expected", [("", GRID), ("100 3 68,5:1,2", GRID[68:73, 1:]), ("100 3 -:0,1", GRID[:, :1])]
)
def test_restores_any_part_of_a_sliced_or_whole_tensor(tmp_path, part, expected):
    save(tmp_path / "whole", ["grid"], [GRID])
    for prefix in (DATA / "checkpoints/sliced", tmp_path / "whole"):
        assert_array_equal(restore(prefix, "grid", np.int16, part), expected, strict=True)


def test_merges_slices_from_several_savers(tmp_path):
    words = np.array([[b"a", b"b" * 40], [b"c", b"d"]], object)
    parts = [str(tmp_path / f"temp/part{i}") for i in range(3)]
    for i in range(2):
        save(parts[i], ["words"], [words[:, i : i + 1]], [f"2 2 -:{i},1"])
    with raises(Code.NOT_FOUND, "part2.index"):
        run_op("MergeV2Checkpoints", parts, str(tmp_path / "all"))
    run_op("MergeV2Checkpoints", parts, str(tmp_path / "all"), allow_missing_files=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "all.data-00000-of-00002",
        "all.data-00001-of-00002",
        "all.index",
    ]
    assert_array_equal(read_all(tmp_path / "all")["words"], words)


def test_refuses_bad_requests():
    prefix = DATA / "checkpoints/dtypes"
    with raises(Code.NOT_FOUND, "'bool'"):
        restore(prefix, "absent", np.int8)
    with raises(Code.NOT_FOUND, "absent.index"):
        restore(DATA / "absent", "int8", np.int8)
    with raises(Code.INVALID_ARGUMENT, "saved as int8"):
        restore(prefix, "int8", np.int32)
    with raises(Code.INVALID_ARGUMENT, "[2,3]"):
        restore(prefix, "int8", np.int8, "3 3 0,1:-")
    with raises(Code.INVALID_ARGUMENT, "outside"):
        restore(prefix, "int8", np.int8, "2 3 1,2:-")


def test_a_refused_save_keeps_the_earlier_one(tmp_path):
    prefix = tmp_path / "saved"
    save(prefix, ["grid"], [GRID])
    for names, slices, text in [(["a", "a"], None, "twice"), (["a", ""], None, "name"), (["a"], None, "2 tensors"),
                                (["a", "b"], ["", "9 3 0,2:-"], "[2,3]")]:  # fmt: skip
        with raises(Code.INVALID_ARGUMENT, text):
            save(prefix, names, [GRID, GRID], slices)
    assert_array_equal(read_all(prefix)["grid"], GRID)
    assert len(list(tmp_path.iterdir())) == 2


def test_slices_must_cover_without_overlap(tmp_path):
    save(tmp_path / "gap", ["x"], [np.zeros(2)], ["4 0,2"])
    save(tmp_path / "overlap", ["x", "x"], [np.zeros(2), np.zeros(2)], ["4 0,2", "4 1,2"])
    with raises(Code.INVALID_ARGUMENT, "2 of the 4"):
        read_all(tmp_path / "gap")
    with raises(Code.DATA_LOSS, "overlap"):
        read_all(tmp_path / "overlap")


@pytest.mark.parametrize("name", ["dtypes.index", "dtypes.data-00000-of-00001"])
def test_no_damage_goes_unnoticed(tmp_path, name):
    folder = shutil.copytree(DATA / "checkpoints", tmp_path / "copy")
    whole = (folder / name).read_bytes()
    # The index ends in padding, which means nothing, and then eight bytes of magic.
    padding = range(len(whole) - 42, len(whole) - 8) if name.endswith("index") else []
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for damaged in [whole[:at]] + [flipped] * (at not in padding):
            (folder / name).write_bytes(damaged)
            with pytest.raises(StatusError) as caught:
                read_all(folder / "dtypes")
            assert caught.value.code in (Code.DATA_LOSS, Code.OUT_OF_RANGE) and name in caught.value.message


def test_reader_describes_tensors():
    reader, dims = checked("TF_NewCheckpointReader", str(DATA / "checkpoints/sliced")), (c.c_int64 * 2)()
    assert [tf.TF_CheckpointReaderGetVariable(reader, i) for i in (-1, 0, 1)] == [None, b"grid", None]
    assert [tf.TF_CheckpointReaderHasTensor(reader, name) for name in ("grid", "absent")] == [1, 0]
    assert [tf.TF_CheckpointReaderGetVariableNumDims(reader, name) for name in ("grid", "absent")] == [2, -1]
    assert tf.TF_CheckpointReaderGetVariableDataType(reader, "grid") == dtype_number(np.int16)
    checked("TF_CheckpointReaderGetVariableShape", reader, "grid", dims, 2)
    assert list(dims) == [100, 3]
    with raises(Code.INVALID_ARGUMENT, "rank 1"):
        checked("TF_CheckpointReaderGetVariableShape", reader, "grid", dims, 1)
    with raises(Code.NOT_FOUND, "'grid'"):
        checked("TF_CheckpointReaderGetTensor", reader, "absent")
    tf.TF_DeleteCheckpointReader(reader)

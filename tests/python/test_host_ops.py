"""What the recorded differential cases leave out: messages, files, streams and damaged data."""

import gzip
import struct

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, StatusError, raises, run_op

LINES = {"output_types": [bytes], "output_shapes": [[]]}


def read_all(op, path, compression=b""):
    g = Graph()
    dataset = g.op(op, str(path).encode(), compression, np.int64(0))
    iterator, session, records = g.op("IteratorV2", shared_name="i", container="", **LINES), Session(g), []
    session.run(targets=[g.op("MakeIterator", dataset, iterator)])
    optional = g.op("IteratorGetNextAsOptional", iterator, **LINES)
    record = g.op("OptionalGetValue", optional, **LINES)
    try:
        while True:
            records.append(session.run(record).item())
    except StatusError as error:
        if error.code != Code.INVALID_ARGUMENT:
            raise
    with raises(Code.OUT_OF_RANGE, "End of sequence"):
        session.run(g.op("IteratorGetNext", iterator, **LINES))
    return records


def tf_record(data):
    def checked(part):
        crc = 0xFFFFFFFF
        for byte in part:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return part + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    return checked(struct.pack("<Q", len(data))) + checked(data)


@pytest.mark.parametrize(("compression", "pack"), [(b"", bytes), (b"GZIP", gzip.compress)])
def test_files_are_read_across_buffer_boundaries(tmp_path, compression, pack):
    records = [b"one", b"", b"x" * 70_000, b"last"]
    (tmp_path / "lines").write_bytes(pack(b"\r\n".join(records)))
    (tmp_path / "records").write_bytes(pack(b"".join(map(tf_record, records))))
    assert read_all("TextLineDataset", tmp_path / "lines", compression) == records
    assert read_all("TFRecordDataset", tmp_path / "records", compression) == records


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data.replace(b"one", b"two")])
def test_a_damaged_record_is_data_loss(tmp_path, damage):
    (tmp_path / "records").write_bytes(damage(tf_record(b"one")))
    with raises(Code.DATA_LOSS, "record"):
        read_all("TFRecordDataset", tmp_path / "records")


def test_a_variant_that_a_run_makes_has_a_shape():
    g = Graph()
    x = g.placeholder(np.float32)
    rows = g.op("RaggedTensorToVariant", [np.int64([0, 1, 1, 2])], x, batched_input=True)
    optional = g.op("OptionalFromValue", [x])
    facts = [g.op(op, variant) for variant in (rows, optional) for op in ("Shape", "Size", "Rank")]
    facts += g.op("ShapeN", [optional, rows], out_type=np.int64)
    results = Session(g).run(facts, {x: np.float32([4, 5])})
    assert [result.tolist() for result in results] == [[3], 3, 1, [], 1, 0, [], [3]]


def test_a_pipeline_cannot_be_deep_enough_to_overflow_the_stack():
    g = Graph()
    dataset = g.op("TensorDataset", [b"x"], output_shapes=[[]])
    for _ in range(600):
        dataset = g.op("TakeDataset", dataset, np.int64(1), **LINES)
    with raises(Code.RESOURCE_EXHAUSTED, "at most 500"):
        Session(g).run(g.op("DatasetCardinality", dataset))


def test_a_failed_assertion_shows_its_data():
    with raises(Code.INVALID_ARGUMENT, "assertion failed: [x {} too big] [0 1 2]"):
        run_op("Assert", False, [b"x {} too big", np.arange(9)])
    with raises(Code.INVALID_ARGUMENT, "layer : Tensor had Inf and NaN values"):
        run_op("CheckNumerics", np.float32([np.inf, np.nan]), message="layer")


def test_printing_goes_where_it_is_asked(tmp_path, capfd):
    run_op("PrintV2", b"out", output_stream="stdout", end="!")
    assert run_op("Print", np.int32(7), [np.arange(5), b"hi"], message="seen ") == 7
    assert capfd.readouterr() == ("out!", "seen [0 1 2...][hi]\n")
    for text in (b"a", b"b"):
        run_op("PrintV2", text, output_stream=f"file://{tmp_path}/log")
    assert (tmp_path / "log").read_text() == "a\nb\n"


def test_stable_hlo_is_refused_by_name():
    with raises(Code.UNIMPLEMENTED, "XlaCallModule"):
        run_op("XlaCallModule", [np.float32(1)], version=9, module="", Sout=[[]], Tout=[np.float32])


def test_a_jpeg_comes_back_nearly_as_it_was():
    image = np.uint8(np.add.outer(np.arange(24), np.arange(40))[..., None] * [1, 2, 3])
    file = run_op("EncodeJpeg", image)
    assert np.abs(run_op("DecodeJpeg", file).astype(int) - image).max() < 8
    assert run_op("DecodeJpeg", file, ratio=4, channels=1).shape == (6, 10, 1)


@pytest.mark.parametrize(
    ("encode", "inputs", "decode"),
    [
        ("EncodePng", [np.full((3, 3, 3), 9, np.uint8)], "DecodeImage"),
        ("EncodeJpeg", [np.full((3, 3, 3), 9, np.uint8)], "DecodeImage"),
        ("EncodeWav", [np.zeros((4, 1), np.float32), np.int32(8000)], "DecodeWav"),
    ],
)
def test_every_truncation_of_a_file_is_refused(encode, inputs, decode):
    file, g = run_op(encode, *inputs).item(), Graph()
    contents = g.placeholder(bytes)
    decoded, session = g.op(decode, contents), Session(g)
    for size in range(len(file) - 2):
        with raises(Code.INVALID_ARGUMENT):
            session.run(decoded, {contents: file[:size]})


def test_a_dense_table_follows_a_dict_through_insertions_and_removals():
    g, expected, random = Graph(), {}, np.random.RandomState(0)
    keys, values = g.placeholder(np.int64), g.placeholder(np.int64)
    table = g.op("MutableDenseHashTableV2", np.int64(-1), np.int64(-2), value_dtype=np.int64)
    insert, remove = g.op("LookupTableInsertV2", table, keys, values), g.op("LookupTableRemoveV2", table, keys)
    state = [g.op("LookupTableSizeV2", table), g.op("LookupTableFindV2", table, np.arange(300), np.int64(-1))]
    session = Session(g)
    for step in range(40):
        added, removed = random.randint(300, size=(2, 50))
        session.run([], {keys: added, values: added * step}, [insert])
        session.run([], {keys: removed}, [remove])
        expected = {k: v for k, v in (expected | {k: k * step for k in added}).items() if k not in removed}
        size, found = session.run(state)
        assert (size, found.tolist()) == (len(expected), [expected.get(k, -1) for k in range(300)])


def test_strict_decoding_replaces_control_characters_and_strict_transcoding_refuses_them():
    policy = {"input_encoding": "UTF-8", "errors": "strict", "replace_control_characters": True}
    assert run_op("UnicodeDecode", [b"a\x01"], **policy)[1].tolist() == [97, 0xFFFD]
    with raises(Code.INVALID_ARGUMENT):
        run_op("UnicodeDecode", [b"a\xff"], **policy)
    with raises(Code.INVALID_ARGUMENT):
        run_op("UnicodeTranscode", [b"a\x01"], output_encoding="UTF-8", **policy)

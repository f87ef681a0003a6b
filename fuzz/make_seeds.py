"""Writes FOLDER/TARGET/corpus/* for each fuzz target, from the test data and the differential tests' graphs."""

import hashlib
import io
import sys
import wave
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
sys.path += [str(ROOT / folder) for folder in ("tests/python", "tests/differential", "tools")]

from cases import Random, attempt, load_generators  # noqa: E402
from message_seeds import command_inputs, conversations, options  # noqa: E402
from millrace_testing import Session, encode_attr, run_op  # noqa: E402
from millrace_testing.tensors import as_array  # noqa: E402
from wire_format import Message, encode  # noqa: E402

# A larger seed slows every run that descends from it.
MOST_GRAPH_BYTES = 6000
MOST_FILE_BYTES = 1000
MAGIC = {b"\x89PNG": "image", b"\xff\xd8": "image", b"GIF8": "image", b"BM": "image", b"\n": "example"}

Seeds = Iterator[tuple[str, bytes]]


def packed(files: Mapping[str, bytes]) -> bytes:
    return encode({1: [{1: name, 2: contents} for name, contents in files.items()]})


def with_constants(graph_def: bytes, feeds: Mapping[str, np.ndarray]) -> bytes:
    def node(original: bytes) -> Any:
        name = Message(original).text(1)
        if name not in feeds:
            return original
        attrs = {"dtype": encode_attr("type", feeds[name].dtype), "value": encode_attr("tensor", feeds[name])}
        return {1: name, 2: "Const", 5: [{1: key, 2: value} for key, value in attrs.items()]}

    fields = Message(graph_def).fields
    return encode({**fields, 1: [*map(node, fields[1])]})


def graphs_of_tests() -> Iterator[tuple[bytes, dict[str, np.ndarray]]]:
    """The graph and the feeds of each differential case's last run."""
    runs = []
    run = Session.run

    def recording(session: Session, fetches: Any = (), feeds: Any = None, *rest: Any, **options: Any) -> Any:
        runs.append((session.graph, {port.operation.name: as_array(value) for port, value in (feeds or {}).items()}))
        return run(session, fetches, feeds, *rest, **options)

    Session.run = recording
    for generator in load_generators().values():
        for seed in range(max(generator.recorded, 30)):
            attempt(generator.function(Random(generator.name, seed, largest=4)).run)
            if runs:
                yield runs[-1][0].graph_def(), runs[-1][1]
            runs.clear()


def from_tests() -> Seeds:
    seen: dict[frozenset[str], int] = {}
    for graph_def, feeds in graphs_of_tests():
        for text in (text for array in feeds.values() if array.dtype == object for text in array.flat):
            yield from ((target, text) for magic, target in MAGIC.items() if text.startswith(magic))
        closed = with_constants(graph_def, feeds)
        ops = frozenset(node.text(2) for node in Message(closed).messages(1))
        if len(closed) <= MOST_GRAPH_BYTES and seen.setdefault(ops, 0) < 2:
            seen[ops] += 1
            yield "ops", closed
            if seen[ops] == 1 and len(ops) > 3:
                yield "graph", packed({"graph.pb": closed})


def from_data() -> Seeds:
    for graph_file in DATA.glob("*/saved_model.*"):
        folder = graph_file.parent
        files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        yield "saved_model", packed(files)
    text = (DATA / "legacy_text/saved_model.pbtxt").read_text()
    nodes = text.partition("  graph_def {\n")[2].partition("\n  }\n")[0]
    yield "graph", packed({"graph.pbtxt": " ".join(nodes.split()).encode()})
    for index in DATA.rglob("*.index"):
        files = {"saved" + path.suffix: path.read_bytes() for path in index.parent.glob(index.stem + ".*")}
        yield "checkpoint", packed(files)
    for module in DATA.glob("hlo/*.hlo"):
        yield "hlo", module.read_bytes()
        with zipfile.ZipFile(module.with_suffix(".npz")) as archive:
            yield "npy", archive.read(min(archive.infolist(), key=lambda member: member.file_size))


def made_up() -> Seeds:
    """What the tests only write, or never do."""
    for width in range(1, 5):
        with wave.open(file := io.BytesIO(), "wb") as sound:
            sound.setparams((2, width, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(range(24)))
        yield "wav", file.getvalue()
    for channels, progressive in [(1, False), (3, False), (3, True)]:
        pixels = np.arange(9 * 17 * channels).astype(np.uint8).reshape(9, 17, channels)
        yield "image", run_op("EncodeJpeg", pixels, progressive=progressive).item() + b"\0"
    for dtype in ("U3", "S2", ">c8", "?"):
        np.save(file := io.BytesIO(), np.asfortranarray(np.ones((2, 3), dtype)))
        yield "npy", file.getvalue()


def main(folder: Path) -> None:
    seeds = [*from_data(), *made_up(), *from_tests()]
    files = [seed for target, seed in seeds if target in ("image", "wav", "npy") and len(seed) < MOST_FILE_BYTES]
    seeds += [("command_input", seed) for seed in command_inputs(files)]
    seeds += [("cluster", seed) for seed in conversations()]
    seeds += [("options", seed) for seed in options()]
    for target, seed in seeds:
        (folder / target / "corpus").mkdir(parents=True, exist_ok=True)
        (folder / target / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

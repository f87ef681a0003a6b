"""The file ops, and what a SavedModel may do with them."""

import contextlib
import ctypes as c
import os

import numpy as np
import pytest
from millrace_testing import Code, Graph, Port, array_of, checked, raises, run_op, take_tensor, tf
from millrace_testing.models import load_saved_model, write_saved_model


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The working folder, with model/ and some files that are not the model's."""
    for name in ("model/assets/own.txt", "secret.txt", "model2/secret.txt", "given/file.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "model/assets/to_secret").symlink_to("../../secret.txt")
    (tmp_path / "model/assets/to_own").symlink_to("own.txt")
    (tmp_path / "model/up").symlink_to("..")
    (tmp_path / "given/up").symlink_to("..")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MILLRACE_ALLOW_PATHS", raising=False)
    return tmp_path


def run_in_model(home, op, *inputs, fed=None, **attrs):
    """Runs the op as a node of model/, with `fed` given to a placeholder."""
    graph = Graph()
    graph.placeholder(bytes, name="fed")
    graph.op(op, *inputs, name="op", **attrs)
    session = load_saved_model(write_saved_model(home / "model", graph))
    feeds, node = {} if fed is None else {session.graph["fed"]: fed}, session.graph["op"].operation
    return session.run(node.outputs, feeds, [node])


def test_a_clients_own_nodes_are_free(home):
    run_op("WriteFile", "new/folder/.file", b"a\0b")
    assert run_op("ReadFile", f"file://{home}/new/folder/.file") == b"a\0b"
    assert list(run_op("MatchingFiles", ["new/*/*", "*/secret.t?t", "absent*"])) == [
        b"model2/secret.txt",
        b"new/folder/.file",
    ]
    with raises(Code.NOT_FOUND, "absent"):
        run_op("ReadFile", "absent")
    with raises(Code.INVALID_ARGUMENT, "filename"):
        run_op("ReadFile", ["secret.txt"])


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("tree/*", ["tree/.hidden", "tree/a*", "tree/ab"]),
        ("tree/*/", ["tree/.hidden/"]),
        ("tree/*/file", ["tree/.hidden/file"]),
        ("tree/.*", ["tree/.hidden"]),
        ("./tree//.hidden/../a[!*]", ["./tree//.hidden/../ab"]),
        (r"tree/a\*", ["tree/a*"]),
        ("/", ["/"]),
        ("tree/ab/", []),
        ("tree/ab\0", []),
        ("", []),
    ],
)
def test_what_a_pattern_matches(home, pattern, matches):
    for path in ("tree/.hidden/file", "tree/a*", "tree/ab"):
        run_op("WriteFile", path, "")
    assert [path.decode() for path in run_op("MatchingFiles", pattern.encode())] == matches


def test_only_regular_files_are_opened(home):
    os.mkfifo("pipe")
    for path in ("pipe", "given"):
        with raises(Code.FAILED_PRECONDITION, "regular"):
            run_op("ReadFile", path)
        with raises(Code.FAILED_PRECONDITION, "regular"):
            run_op("WriteFile", path, "text")


@pytest.mark.parametrize("path", ["model/assets/own.txt", "model/assets/to_own", "model2/../model/assets/own.txt"])
def test_a_model_reads_its_folder_but_does_not_write_it(home, path):
    assert run_in_model(home, "ReadFile", path) == [b"model/assets/own.txt"]
    with raises(Code.PERMISSION_DENIED, "may not write"):
        run_in_model(home, "WriteFile", path, "text")


@pytest.mark.parametrize("fed", [None, "", "given", "secret", "s", b"\0"])
@pytest.mark.parametrize(
    "path",
    ["secret.txt", "absent.txt", "model2/secret.txt", "model/../secret.txt", "model/assets/to_secret",
     "model/up/secret.txt", "model/absent/../up/secret.txt", "given/../secret.txt", "given/up/secret.txt",
     b"secret.txt\0/../model/assets/own.txt"],
)  # fmt: skip
def test_a_model_reaches_nothing_else(home, path, fed):
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "ReadFile", path, fed=fed)
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "WriteFile", path, "text", fed=fed)


def test_a_fed_name_opens_that_file_for_that_run(home):
    assert run_in_model(home, "ReadFile", "given/file.txt", fed=str(home / "given/file.txt")) == [b"given/file.txt"]
    run_in_model(home, "WriteFile", "given/new/file", "text", fed=["other", "given/new/file"])
    assert (home / "given/new/file").read_text() == "text"
    with raises(Code.PERMISSION_DENIED, "MILLRACE_ALLOW_PATHS"):
        run_in_model(home, "ReadFile", "given/file.txt")


@pytest.mark.parametrize("fed", ["/", ".", "..", "given", "given/", "file:///", "any text/.."])
def test_a_fed_folder_opens_nothing_under_it(home, fed):
    for op, *inputs in [
        ("ReadFile", "given/file.txt"),
        ("WriteFile", "given/new", "text"),
        ("MatchingFiles", "given/*"),
    ]:
        with raises(Code.PERMISSION_DENIED):
            run_in_model(home, op, *inputs, fed=fed)


@pytest.mark.parametrize("prefix", ["given/saved", "given/", "given/up"])
def test_a_fed_prefix_opens_its_checkpoint(home, prefix):
    run_in_model(home, "SaveV2", prefix + "_temp/part", ["x"], [""], [np.float32(3)], fed=prefix)
    run_in_model(home, "MergeV2Checkpoints", [prefix + "_temp/part"], prefix, fed=prefix)
    assert run_in_model(home, "RestoreV2", prefix, ["x"], [""], dtypes=[np.float32], fed=prefix) == [3]


def test_fed_strings_can_be_made_to_open_nothing(home, monkeypatch):
    monkeypatch.setenv("MILLRACE_ALLOW_FED_PATHS", "0")
    for op, path in [("ReadFile", "secret.txt"), ("MatchingFiles", "*.txt")]:
        with raises(Code.PERMISSION_DENIED):
            run_in_model(home, op, path, fed=path)


@pytest.mark.parametrize("op", ["WriteFile", "SaveV2"])
def test_no_folder_is_made_on_the_way_to_an_allowed_place(home, op):
    contents = ["text"] if op == "WriteFile" else [["x"], [""], [np.float32(1)]]
    run_in_model(home, op, "made/on/../../given/new", *contents, fed="given/new")
    assert [*home.glob("given/new*")] and not (home / "made").exists()


def test_a_write_through_a_link_leaves_the_models_folder_alone(home):
    run_in_model(home, "WriteFile", "model/assets/to_secret", "text", fed="secret.txt")
    assert (home / "model/assets/to_secret").is_symlink() and (home / "secret.txt").read_text() == "text"


def test_a_pattern_cannot_list_folders_on_its_way_back(home):
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "MatchingFiles", "*/../model/assets/own.txt")


def test_listed_places_are_open(home, monkeypatch):
    monkeypatch.setenv("MILLRACE_ALLOW_PATHS", f"absent::{home}/model2")
    assert run_in_model(home, "ReadFile", "model2/secret.txt") == [b"model2/secret.txt"]
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "ReadFile", "secret.txt")


def test_checkpoints_are_guarded(home):
    saved = ["x"], [""], [np.float32(1)]
    run_op("SaveV2", "private", *saved)
    for prefix in ("elsewhere", "model", "model/variables/variables"):
        with raises(Code.PERMISSION_DENIED):
            run_in_model(home, "SaveV2", prefix, *saved)
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "RestoreV2", "private", ["x"], [""], dtypes=[np.float32])
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "MergeV2Checkpoints", ["private"], "given/taken", fed="given/taken")
    assert run_in_model(home, "RestoreV2", "private", ["x"], [""], dtypes=[np.float32], fed="private") == [1]


@pytest.mark.parametrize(("target", "is_read"), [("private.key", False), ("moved.data-00000-of-00001", True)])
def test_a_models_own_index_cannot_pass_off_any_file_as_a_shard(home, target, is_read):
    run_op("SaveV2", "model/guess", ["x"], [""], [np.uint8(7)])
    shard = home / "model/guess.data-00000-of-00001"
    shard.rename(target)
    shard.symlink_to(home / target)
    with contextlib.nullcontext() if is_read else raises(Code.PERMISSION_DENIED):
        assert run_in_model(home, "RestoreV2", "model/guess", ["x"], [""], dtypes=[np.uint8]) == [7]


def test_listings_are_guarded(home):
    assert list(*run_in_model(home, "MatchingFiles", "model/assets/*")) == [
        b"model/assets/own.txt",
        b"model/assets/to_own",
    ]
    assert list(*run_in_model(home, "MatchingFiles", "model/u*/*.txt")) == []
    assert list(*run_in_model(home, "MatchingFiles", "*.txt", fed="*.txt")) == [b"secret.txt"]
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "MatchingFiles", "*.txt")


@pytest.mark.parametrize(
    "op, asset", [("ReadFile", "../../secret.txt"), ("ReadFile", "to_secret"), ("WriteFile", "own.txt")]
)
def test_an_assets_path_grants_nothing(home, op, asset):
    graph = Graph()
    path = graph.placeholder(bytes)
    access = graph.op(op, path, *["text"] * (op == "WriteFile"))
    write_saved_model(home / "model", graph, init=graph.op("NoOp", after=[access]), assets={path: asset})
    with raises(Code.PERMISSION_DENIED):
        load_saved_model(home / "model")


def test_a_function_of_the_model_is_confined_but_a_node_added_later_is_not(home):
    body = Graph()
    function = body.to_function("read", [], [body.op("ReadFile", "secret.txt")])
    with raises(Code.PERMISSION_DENIED):
        run_in_model(home, "StatefulPartitionedCall", [], f=function, Tout=[bytes])
    session = load_saved_model(home / "model")
    assert session.run(session.graph.op("ReadFile", session.graph.constant("secret.txt", "own"))) == b"secret.txt"


def test_a_path_that_a_partial_run_carries_over_was_not_fed(home):
    graph = Graph()
    path = graph.op("Identity", "secret.txt")
    graph.op("Identity", path, name="first"), graph.op("ReadFile", path, name="second")
    session, handle, result = load_saved_model(write_saved_model(home / "model", graph)), c.c_void_p(), c.c_void_p()
    fetches = array_of(Port, [session.graph["first"], session.graph["second"]])
    checked("TF_SessionPRunSetup", session, None, 0, fetches, 2, None, 0, c.byref(handle))

    def run_part(fetch):
        checked("TF_SessionPRun", session, handle, None, None, 0, c.byref(fetch), c.byref(result), 1, None, 0)
        return take_tensor(result)

    assert run_part(fetches[0]) == b"secret.txt"
    with raises(Code.PERMISSION_DENIED):
        run_part(fetches[1])
    tf.TF_DeletePRunHandle(handle)

"""TF_LoadSessionFromSavedModel, on models that TensorFlow wrote (tests/data/make_fixtures.py)."""

import random
import shutil

import pytest
from millrace_testing import Code, Graph, StatusError, raises, take_buffer, tf
from millrace_testing.models import DATA, INDEX, SHARD, copy_model, load_saved_model, signature_of, write_saved_model
from wire_format import Message


class Loaded:
    def __init__(self, folder, **options):
        buffer = tf.TF_NewBuffer()
        try:
            self.session = load_saved_model(folder, meta_graph=buffer, **options)
        finally:
            self.meta_graph = take_buffer(buffer)

    def __call__(self, output, **inputs):
        names, graph = signature_of(self.meta_graph, "serving_default"), self.session.graph
        return self.session.run(graph[names[output]], {graph[names[key]]: x for key, x in inputs.items()}).tolist()


def expect_affine(model):
    assert model("y", x=[[1.0, 0, 1]], times=2) == [[12.5, 15.5]]


def expect_legacy(model):
    assert model("y", x=[[1.0, 2, 3, 4]]) == [[3, 6, 9, 12]]
    assert model("text") == b"zero\none\ntwo\n"


def test_restores_resource_variables():
    model = Loaded(DATA / "affine")
    expect_affine(model)
    assert model.meta_graph == Message((DATA / "affine/saved_model.pb").read_bytes()).raw(2)


def test_fills_a_table_from_an_asset():
    assert Loaded(DATA / "vocabulary")("ids", words=["two", "ten", "zero"]) == [2, -1, 0]


@pytest.mark.parametrize("name", ["legacy", "legacy_text"])
def test_loads_tf1_models_by_their_tags(name):
    expect_legacy(Loaded(DATA / name))
    session = load_saved_model(DATA / name, ["gpu", "train"])
    assert session.run(session.graph["scale/part_1/read"]).tolist() == [3, 3]
    for tags in (["train"], ["serve", "gpu"], []):
        with raises(Code.NOT_FOUND, "'serve', 'train,gpu'"):
            load_saved_model(DATA / name, tags)


def test_needs_no_saver(tmp_path):
    graph = Graph()
    x = graph.placeholder()
    assert Loaded(write_saved_model(tmp_path, graph, {"x": x}, {"y": graph.op("Neg", x)}))("y", x=2.0) == -2


@pytest.mark.parametrize("name", ["affine", "legacy"])
def test_a_models_saver_works_on_a_fed_path(tmp_path, name):
    model = Loaded(copy_model(name, tmp_path))
    saver, graph = Message(model.meta_graph).message(3), model.session.graph
    for _ in range(2):
        model.session.run(graph[saver.text(2)], {graph[saver.text(1)]: str(tmp_path / "new/variables")})
    assert sorted(f"variables/{path.name}" for path in (tmp_path / "new").iterdir()) == [SHARD, INDEX]
    shutil.rmtree(tmp_path / name / "variables")
    (tmp_path / "new").rename(tmp_path / name / "variables")
    {"affine": expect_affine, "legacy": expect_legacy}[name](Loaded(tmp_path / name))


def test_loads_through_links_and_odd_names(tmp_path, monkeypatch):
    folder = copy_model("legacy", tmp_path / "a [b]* modèle")
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    for path in (folder, "link", "link/", "./link/variables/.."):
        expect_legacy(Loaded(path))


def test_loads_from_a_download_cache(tmp_path):
    folder = copy_model("legacy", tmp_path / "snapshots")
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(tmp_path / "blobs" / str(number)))
    expect_legacy(Loaded(folder))


def test_says_what_is_missing(tmp_path):
    for path in (tmp_path, tmp_path / "absent", DATA / "affine/saved_model.pb"):
        with raises(Code.NOT_FOUND, "Could not find SavedModel"):
            load_saved_model(path)
    for model, name in [
        ("affine", INDEX),
        ("legacy", INDEX),
        ("legacy_text", SHARD),
        ("vocabulary", "assets/words.txt"),
    ]:
        folder = copy_model(model, tmp_path)
        (folder / name).unlink()
        with raises(Code.NOT_FOUND, name):
            load_saved_model(folder)


def test_a_model_without_variables_needs_no_checkpoint(tmp_path):
    folder = copy_model("vocabulary", tmp_path)
    shutil.rmtree(folder / "variables")
    assert Loaded(folder)("ids", words=["one"]) == [1]


def test_a_failed_load_leaves_the_graph_usable(tmp_path):
    folder, graph = copy_model("affine", tmp_path), Graph()
    (folder / SHARD).write_bytes(bytes(len((folder / SHARD).read_bytes())))
    with raises(Code.DATA_LOSS, "checksum"):
        load_saved_model(folder, graph=graph)
    assert graph.names() == [] and tf.TF_GraphNumFunctions(graph) == 0
    expect_legacy(Loaded(DATA / "legacy", graph=graph))


def test_a_truncated_graph_is_refused(tmp_path):
    path = copy_model("affine", tmp_path) / "saved_model.pb"
    whole = path.read_bytes()
    for size in range(3, len(whole), 97):
        path.write_bytes(whole[:size])
        with raises(Code.OUT_OF_RANGE, "saved_model.pb is cut short"):
            load_saved_model(path.parent)


@pytest.mark.parametrize("name", ["affine", "vocabulary", "legacy", "legacy_text"])
def test_a_corrupt_graph_gives_a_status_or_loads(tmp_path, name):
    [path] = copy_model(name, tmp_path).glob("saved_model.pb*")
    whole, rng, codes = path.read_bytes(), random.Random(1), set()
    for _ in range(300):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + bytes([rng.randrange(256)]) + whole[at + 1 :])
        try:
            load_saved_model(path.parent).delete()
        except StatusError as error:
            codes.add(error.code)
    assert Code.DATA_LOSS in codes and not codes & {Code.INTERNAL, Code.UNKNOWN}

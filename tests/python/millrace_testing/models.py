"""SavedModels: the committed ones, and small ones that a test makes from a Graph."""

import ctypes as c
import shutil
from pathlib import Path

from wire_format import Message, encode

from .graph import Graph, Session
from .library import ROOT, array_of, checked, tf

DATA = ROOT / "tests/data"
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


def copy_model(name, folder):
    return Path(shutil.copytree(DATA / name, folder / name))


def load_saved_model(folder, tags=("serve",), graph=None, meta_graph=None):
    """A Session. `meta_graph` is a TF_Buffer* to fill."""
    graph, options = graph or Graph(), tf.TF_NewSessionOptions()
    names = array_of(c.c_char_p, (tag.encode() for tag in tags))
    try:
        session = checked(
            "TF_LoadSessionFromSavedModel", options, None, str(folder), names, len(tags), graph, meta_graph
        )
    finally:
        tf.TF_DeleteSessionOptions(options)
    return Session(graph, adopted=session)


def signature_of(meta_graph, name):
    """{key: tensor name} for the inputs and outputs, from a serialized MetaGraphDef."""
    [signature] = [entry.message(2) for entry in Message(meta_graph).messages(5) if entry.text(1) == name]
    return {entry.text(1): entry.message(2).text(1) for entry in signature.messages(1) + signature.messages(2)}


def write_saved_model(folder, graph, inputs=None, outputs=None, init=None, assets=None):
    """`inputs` and `outputs` map keys to Outputs, `init` is the main op, and `assets` maps Outputs to file names."""

    def info(output):
        shape = {3: True} if output.shape is None else {2: [{1: size} for size in output.shape]}
        return {1: f"{output.operation.name}:{output.index}", 2: output.dtype, 3: shape}

    def entries(tensors):
        return [{1: key, 2: info(output)} for key, output in (tensors or {}).items()]

    meta_graph = {
        1: {4: "serve"},
        2: graph.graph_def(),
        4: [{1: "saved_model_main_op", 2: {1: {1: init.name}}}] if init else [],
        5: [{1: "serving_default", 2: {1: entries(inputs), 2: entries(outputs)}}] if outputs else [],
        6: [{1: info(output), 2: name} for output, name in (assets or {}).items()],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "saved_model.pb").write_bytes(encode({1: 1, 2: meta_graph}))
    return folder

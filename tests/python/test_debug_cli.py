"""millrace debug, millrace profile and millrace show --ir."""

import json
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from millrace_testing import Graph
from millrace_testing.command import MILLRACE, working_folder  # noqa: F401
from millrace_testing.library import ROOT
from numpy.testing import assert_array_equal

f32 = np.float32
DIGITS = ROOT / "examples/digits/model"


def millrace(*arguments, status=0):
    """Both streams, since a finding goes to the output though its status is 1."""
    done = subprocess.run([MILLRACE, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def model(x, root_name="head/root"):
    """The arguments for a frozen graph that makes a NaN of a negative x."""
    g = Graph()
    hidden = g.op("MatMul", g.placeholder(shape=[1, 2], name="x"), f32([[1, 0], [0, 4]]), name="dense/product")
    g.op("Tanh", g.op("Sqrt", hidden, name=root_name), name="head/y")
    Path("graph.pb").write_bytes(g.graph_def())
    np.save("x.npy", f32([x]))
    return "graph.pb", "--input", "x=x.npy"


def test_a_finding_is_the_exit_status():
    assert "healthy" in millrace("debug", *model([1, 1]))
    assert "healthy: no NaN and no infinity" in millrace("debug", DIGITS)
    printed = millrace("debug", *model([1, -1]), status=1)
    assert "node 'head/root' (Sqrt) made 1 NaN at [0,1] of output 0" in printed
    assert "'dense/product' float32[1,2]: min -4, mean -1.5, max 1" in printed


def test_watched_tensors_are_saved_under_the_limit():
    printed = millrace("debug", *model([9, 1]), "--watch", "^x$|root", "--dump", "all")
    assert "float32[1,2]: min 2, mean 2.5, max 3" in printed and "dense/product" not in printed
    assert_array_equal(np.load("all/head_root.npy"), [[3, 2]])
    assert_array_equal(np.load("all/x.npy"), [[9, 1]])
    printed = millrace("debug", *model([9, 1]), "--watch", "^x$|root", "--dump", "few", "--dump-limit", "0.0002")
    assert "saved 1 of 2 tensors" in printed and [path.name for path in Path("few").iterdir()] == ["x.npy"]


def test_bad_arguments():
    assert "no node of this call matches 'conv'" in millrace("debug", *model([1, 1]), "--watch", "conv", status=1)
    assert "regular expression" in millrace("debug", *model([1, 1]), "--watch", "(", status=1)
    assert "cannot write in x.npy" in millrace("debug", *model([1, 1]), "--dump", "x.npy", status=1)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        assert not {"src", "href"} & dict(attrs).keys()

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_dumps_and_reports():
    arguments = model([1, -1], root_name="../../a>b")
    Path("graph.pb").rename("<script>.pb")
    millrace("debug", "<script>.pb", *arguments[1:], "--dump", "a/b", "--report", "page.html", status=1)
    assert Path("a/b/.._.._a>b.npy").exists()
    page = Page("page.html")
    assert "rect" in page.tags and "script" not in page.tags
    assert "<script>.pb" in page.text and "node '../../a>b' (Sqrt) made 1 NaN" in page.text


def test_a_profile_has_kernels_with_their_nodes():
    printed = millrace("profile", *model([1, 1]), "--seconds", "0", "--trace", "trace.json", "--report", "page.html")
    assert "GFLOP/s" in printed and "dense/product, head/{root, y}" in printed
    [event] = [event for event in json.loads(Path("trace.json").read_text())["traceEvents"] if event["ph"] == "X"]
    assert event["args"]["nodes"] == ["dense/product", "head/root", "head/y"]
    assert event["args"]["flops"] >= 8 and event["dur"] > 0
    assert "Values by layer" in Page("page.html").text


def test_show_prints_the_ir_twice():
    g = Graph()
    swap = np.int32([1, 0])
    g.op("Exp", g.op("Transpose", g.op("Transpose", g.placeholder(shape=[None, 3]), swap), swap))
    Path("graph.pb").write_bytes(g.graph_def())
    np.save("x.npy", np.ones((5, 3), f32))
    before, after = millrace("show", "graph.pb", "--ir", "--input", "x.npy").split("after the passes")
    assert before.count(" transpose(") == 2 and " transpose(" not in after and "f32[5,3] exponential(" in after

"""Past each stated limit comes a quick status, and a failure leaves what was there before."""

import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, StatusError, checked, encode_attr, raises, run_op
from millrace_testing.processes import in_new_process, needs_plain_build
from wire_format import encode

FLOAT = 1


def attrs(**values):
    return [{1: name, 2: value} for name, value in values.items()]


def function_def(name, callees):
    """Passes its one float through each of the callees in turn."""
    nodes, last = [], "x"
    for i, callee in enumerate(callees):
        nodes.append({1: f"n{i}", 2: callee, 3: last, 5: attrs(T={6: FLOAT}) if callee == "Neg" else []})
        last = f"n{i}:y:0"
    return {1: {1: name, 2: {1: "x", 3: FLOAT}, 3: {1: "y", 3: FLOAT}}, 3: nodes, 4: {1: "y", 2: last}}


def call_first(functions, **how):
    x = {1: "x", 2: "Placeholder", 5: attrs(dtype={6: FLOAT})}
    g = Graph().load(encode({1: [x, {1: "y", 2: "f0", 3: "x"}], 2: {1: functions}, 4: {1: 2129}}))
    return Session(g).run(g["y"], {g["x"]: np.float32(3)}, **how)


def nested_calls(depth, each=1):
    return call_first([function_def(f"f{i}", [f"f{i + 1}"] * each if i < depth else ["Neg"]) for i in range(depth + 1)])


def nested_attrs(depth):
    value = b""
    for _ in range(depth):
        value = encode({10: {1: "f", 2: attrs(a=value)}})
    Graph().load(encode({1: {1: "n", 2: "NoOp", 5: attrs(_a=value)}}))


def nested_loops(depth):
    nodes = [{1: "x0", 2: "Const", 5: attrs(dtype={6: 10}, value=encode_attr("tensor", False))}]

    def add(name, op, *inputs, **more):
        nodes.append({1: name, 2: op, 3: inputs, 5: attrs(**({} if op == "LoopCond" else {"T": {6: 10}}), **more)})

    for i in range(depth):
        add(f"enter{i}", "Enter", f"switch{i - 1}:1" if i else "x0", frame_name={2: f"frame{i}"})
        add(f"merge{i}", "Merge", f"enter{i}", f"next{i}", N={3: 2})
        add(f"cond{i}", "LoopCond", f"merge{i}")
        add(f"switch{i}", "Switch", f"merge{i}", f"cond{i}")
        add(f"next{i}", "NextIteration", f"exit{i + 1}" if i + 1 < depth else f"switch{i}:1")
        add(f"exit{i}", "Exit", f"switch{i}")
    g = Graph().load(encode({1: nodes, 4: {1: 2129}}))
    return Session(g).run(g["exit0"])


def branching_function(name, callee, count):
    """Takes `count` branches in a row, all of which call `callee`."""
    types, function = {1: {6: FLOAT}}, {10: {1: callee}}
    branch = attrs(Tcond={6: FLOAT}, Tin=types, Tout=types, then_branch=function, else_branch=function)
    nodes = [{1: f"n{i}", 2: "If", 3: ["x", f"n{i - 1}:output:0" if i else "x"], 5: branch} for i in range(count)]
    return {**function_def(name, []), 3: nodes, 4: {1: "y", 2: f"n{count - 1}:output:0"}}


def branches_within_branches():
    levels = [branching_function(f"f{i}", f"f{i + 1}", 10) for i in range(15)]
    call_first([*levels, function_def("f15", [])], timeout_ms=10)


def an_attr_that_grows_with_each_call():
    function = function_def("f0", ["f0"])
    function[1][4] = {1: "g", 2: "func", 3: {10: {1: "h"}}}
    function[3][0][5] = attrs(g={10: {1: "h", 2: attrs(a={9: "g"}, b={9: "g"})}})
    call_first([function])


def run_built(build):
    g = Graph()
    return Session(g).run(build(g))


def of_rank(rank):
    return run_built(lambda g: g.op("Rank", g.op("Reshape", 1.0, np.ones(rank, np.int32))))


def ones(g, *shape):
    return g.op("Fill", np.int64(shape), np.float32(1))


def long_strings(g):
    return g.op("Tile", [b"x" * 100_000], np.int32([1_000_000]))


def doubled_optionals(g):
    optional = g.op("OptionalNone")
    for _ in range(60):
        optional = g.op("OptionalFromValue", [optional, optional])
    return g.op("OptionalHasValue", g.op("ZerosLike", optional))


def nested_datasets(g, depth, wrap):
    spec = {"output_types": [np.int64], "output_shapes": [[]]}
    dataset = g.op("RangeDataset", *np.int64([0, 5, 1]), **spec)
    for _ in range(depth):
        dataset = g.op(*wrap(dataset), **spec)
    return g.op("DatasetCardinality", dataset)


EXHAUSTED, INVALID = Code.RESOURCE_EXHAUSTED, Code.INVALID_ARGUMENT
PAST_THE_LIMITS = [
    (INVALID, "nested more than", lambda: nested_attrs(2000)),
    (INVALID, "deep", lambda: nested_calls(1000)),
    (INVALID, "deep", lambda: call_first([function_def("f0", ["f0"])])),
    (EXHAUSTED, "deep", lambda: call_first([branching_function("f0", "f0", 1)])),
    (Code.DEADLINE_EXCEEDED, "", branches_within_branches),
    (INVALID, "within each other", an_attr_that_grows_with_each_call),
    (EXHAUSTED, "", lambda: nested_calls(60, each=2)),
    (INVALID, "deep", lambda: nested_loops(1000)),
    (INVALID, "254", lambda: of_rank(255)),
    (INVALID, "tensors", lambda: run_op("Split", 0, [1.0], num_split=2**31)),
    (EXHAUSTED, "in a row", lambda: run_built(lambda g: nested_datasets(g, 600, lambda x: ("ZipDataset", [x])))),
    (EXHAUSTED, "in all", lambda: run_built(lambda g: nested_datasets(g, 60, lambda x: ("ZipDataset", [x, x])))),
    (EXHAUSTED, "may use 400 MB", lambda: run_built(lambda g: ones(g, 2**27))),
    (EXHAUSTED, "may use 400 MB", lambda: run_built(lambda g: [ones(g, 2**24 + i) for i in range(20)])),
    (EXHAUSTED, "allocate", lambda: run_built(lambda g: g.op("Sum", ones(g, 2**50), 0))),
    (EXHAUSTED, "memory", lambda: run_built(long_strings)),
    (EXHAUSTED, "memory", lambda: run_op("RegexReplace", b"x" * 100_000, b"", b"y" * 100_000)),
    (EXHAUSTED, "", lambda: run_built(doubled_optionals)),
    (
        INVALID,
        "2^31",
        lambda: run_op("MaxPool", np.ones((1,) * 4), ksize=[1] * 4, strides=[1, 2**62, 1, 1], padding="SAME"),
    ),
]


def try_past_the_limits():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    # Servers' threads often have far less than the main thread's 8 MB.
    threading.stack_size(1 << 20)

    def attempt(code, text, run):
        with raises(code, text):
            run()

    for case in PAST_THE_LIMITS:
        (thread := threading.Thread(target=attempt, args=case)).start()
        thread.join()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 500 << 10


@needs_plain_build
def test_past_each_limit_comes_a_status_under_caps_on_memory_and_time():
    in_new_process(try_past_the_limits, MILLRACE_MEMORY_LIMIT_MB="400", MALLOC_ARENA_MAX="1")


def test_below_the_limits_all_is_well():
    nested_attrs(30)
    assert nested_calls(150) == -3
    assert nested_calls(8, each=2) == 3
    assert not nested_loops(20)
    assert of_rank(254) == 254


def match_long_patterns(folder):
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    threading.stack_size(1 << 20)
    patterns = [f"{folder}/{levels}x" for levels in ("*/" * 5000, ".*/" * 100, "*" + "/" * 5000)]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run_op, "MatchingFiles", patterns).result().size == 0


@needs_plain_build
def test_a_long_pattern_of_files_needs_little_stack_and_time(tmp_path):
    in_new_process(match_long_patterns, str(tmp_path))


def test_a_timeout_stops_a_listing_that_links_make_endless(tmp_path):
    for name in "abc":
        (tmp_path / name).symlink_to(".")
    g = Graph()
    with raises(Code.DEADLINE_EXCEEDED):
        Session(g).run(g.op("MatchingFiles", str(tmp_path) + "/*" * 30), timeout_ms=20)


def search_for_what_nearly_matches_everywhere():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    part = b"a" * 3_000_000 + b"b"
    before = b"a" * 3_000_000
    assert run_op("StringSplitV2", [before + part + b"c"], part)[1].tolist() == [before, b"c"]
    assert run_op("StringFormat", [np.int32(7)], template=before + part, placeholder=part) == before + b"7"


@needs_plain_build
def test_searching_a_string_takes_linear_time():
    in_new_process(search_for_what_nearly_matches_everywhere)


def new_variable(g, value):
    variable = g.op("VarHandleOp", dtype=np.float32, shape=None, shared_name="v")
    session = Session(g)
    session.run(targets=[g.op("AssignVariableOp", variable, value)])
    return session, variable, g.op("ReadVariableOp", variable, dtype=np.float32)


def run_out_of_address_space():
    g = Graph()
    session, variable, read = new_variable(g, np.float32([1, 2]))
    size = g.placeholder(np.int64)
    grow = g.op("AssignVariableOp", variable, g.op("Cumsum", g.op("Fill", size, np.float32(1)), 0))
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    with raises(EXHAUSTED):
        session.run(targets=[grow], feeds={size: np.int64([2**29])})
    assert session.run(read).tolist() == [1, 2]
    session.run(targets=[grow], feeds={size: np.int64([3])})
    assert session.run(read).tolist() == [1, 2, 3]


@needs_plain_build
def test_a_failed_allocation_leaves_a_variable_whole():
    in_new_process(run_out_of_address_space)


def run_out_of_disk(prefix):
    run_op("SaveV2", prefix, ["x"], [""], [np.float32([1, 2])])
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    # First the shard does not fit, and then only the index does not.
    for name, size in [("x", 10_000), ("x" * 10_000, 1)]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        with raises(Code.OUT_OF_RANGE, "cannot write"):
            run_op("SaveV2", prefix, [name], [""], [np.ones(size, np.float32)])
        assert run_op("RestoreV2", prefix, ["x"], [""], dtypes=[np.float32]).tolist() == [1, 2]


def test_a_failed_write_leaves_the_earlier_checkpoint_and_nothing_else(tmp_path):
    in_new_process(run_out_of_disk, str(tmp_path / "saved"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["saved.data-00000-of-00001", "saved.index"]


def endless_loop(g, step=lambda inner, x: inner.op("Sin", x)):
    return g.while_loop(lambda inner, x: inner.op("Less", x, np.float32(2)), lambda *a: [step(*a)], [np.float32(1)])[0]


def endless_host_loop(g):
    return endless_loop(g, lambda inner, x: inner.op("StringToNumber", inner.op("AsString", x)))


def endless_dataset(g):
    spec = {"output_types": [np.int64], "output_shapes": [[]]}
    numbers = g.op("RepeatDataset", g.op("RangeDataset", *np.int64([0, 5, 1]), **spec), np.int64(-1), **spec)
    iterator = g.op("IteratorV2", shared_name="it", container="", **spec)
    start = g.op("MakeIterator", g.op("SkipDataset", numbers, np.int64(2**62), **spec), iterator)
    return g.op("IteratorGetNext", iterator, after=[start], **spec)


@pytest.mark.parametrize("endless", [endless_loop, endless_host_loop, endless_dataset])
def test_closing_the_session_or_its_own_timeout_stops_an_endless_run(endless):
    g, codes = Graph(), []
    result, session = endless(g), Session(g)

    def run():
        try:
            session.run(result)
        except StatusError as error:
            codes.append(error.code)

    (thread := threading.Thread(target=run, daemon=True)).start()
    time.sleep(0.05)
    checked("TF_CloseSession", session)
    thread.join(60)
    assert codes == [Code.CANCELLED]
    with raises(Code.DEADLINE_EXCEEDED):
        Session(g, config=encode({11: 20})).run(result)

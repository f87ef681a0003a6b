import ctypes as c
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from millrace_testing import VARIANT, Code, Graph, Session, new_tensor, raises, tf
from numpy import float32, int32
from numpy.testing import assert_array_equal


class Model:
    """x @ weights, with ways to change the weights."""

    def __init__(self):
        g = self.graph = Graph()
        self.x, self.value = g.placeholder(), g.placeholder()
        self.weights = g.op("VarHandleOp", dtype=float32, shape=None, shared_name="weights")
        self.read = g.op("ReadVariableOp", self.weights, dtype=float32)
        self.y = g.op("MatMul", self.x, self.read)
        self.assign = g.op("AssignVariableOp", self.weights, self.value)
        self.add = g.op("AssignAddVariableOp", self.weights, self.value)
        self.session = Session(g)

    def update(self, op, value):
        self.session.run([], {self.value: value}, [op])

    def serve(self, x):
        return self.session.run(self.y, {self.x: x})


def test_an_uninitialised_variable_is_named():
    model = Model()
    with raises(Code.FAILED_PRECONDITION, "weights"):
        model.serve(np.ones((1, 1), float32))


def test_runs_see_every_update_whether_or_not_the_weights_had_settled():
    model, random = Model(), np.random.default_rng(0)
    weights = random.integers(-3, 4, (8, 8)).astype(float32)
    model.update(model.assign, weights)
    for runs in (1, 1, 70, 2, 300, 1):
        for _ in range(runs):
            x = random.integers(-3, 4, (random.integers(1, 4), 8)).astype(float32)
            assert_array_equal(model.serve(x), x @ weights)
        if runs == 2:
            weights = random.integers(-3, 4, (8, 5)).astype(float32)
            model.update(model.assign, weights)
        else:
            model.update(model.add, np.ones_like(weights))
            weights = weights + 1


def test_a_variable_shares_no_memory_with_the_client():
    model = Model()
    fed = new_tensor(float32([1]))
    model.session.run_tensors([], {model.value: fed}, [model.assign])
    [fetched] = model.session.run_tensors([model.read], {})
    for tensor in (fed, fetched):
        c.c_float.from_address(tf.TF_TensorData(tensor)).value = -5
        assert_array_equal(model.session.run(model.read), [1])
        tf.TF_DeleteTensor(tensor)


def test_a_table_of_variants_shares_no_memory_with_the_client():
    g, key = Graph(), np.int64(1)
    x = g.placeholder()
    table = g.op("MutableHashTableV2", key_dtype=np.int64, value_dtype=VARIANT, shared_name="boxes")
    insert = g.op("LookupTableInsertV2", table, key, g.op("OptionalFromValue", [x]))
    found = g.op("LookupTableFindV2", table, key, g.op("OptionalNone"))
    value = g.op("OptionalGetValue", found, output_types=[float32], output_shapes=[[1]])
    session, fed = Session(g), new_tensor(float32([1]))
    session.run_tensors([], {x: fed}, [insert])
    c.c_float.from_address(tf.TF_TensorData(fed)).value = -5
    assert_array_equal(session.run(value), [1])
    tf.TF_DeleteTensor(fed)


def test_a_read_keeps_its_value_through_a_later_update_in_the_same_run():
    model = Model()
    g = model.graph
    bump = g.op("AssignAddVariableOp", model.weights, model.read, after=[model.read])
    later = g.op("ReadVariableOp", model.weights, dtype=float32, after=[bump])
    model.update(model.assign, np.ones(1000, float32))
    for want in (1, 2, 4):
        assert_array_equal(model.session.run([model.read, later]), [np.full(1000, want), np.full(1000, 2 * want)])


def test_concurrent_readers_never_see_half_an_update():
    model, ones = Model(), np.ones((64, 64), float32)
    model.update(model.assign, 0 * ones)

    def work(is_writer):
        for _ in range(200):
            if is_writer:
                model.update(model.add, ones)
            else:
                assert len(np.unique(model.serve(ones))) == 1

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, [True, False, True, False]))
    assert_array_equal(model.session.run(model.read), 400 * ones)


def test_the_identity_of_a_ref_shows_the_updates_that_its_consumer_waits_for():
    g = Graph()
    variable = g.op("VariableV2", dtype=int32, shape=[])
    snapshot = g.op("Identity", variable)
    after = g.op("Identity", snapshot, after=[g.op("AssignAdd", variable, int32(1))])
    session = Session(g)
    session.run([], targets=[g.op("Assign", variable, int32(0))])
    assert [session.run(after) for _ in range(3)] == [1, 2, 3]


def test_a_fetched_ref_shows_the_updates_of_its_run():
    g = Graph()
    variable, choice = g.op("VariableV2", dtype=int32, shape=[]), g.placeholder(bool)
    snapshot, session = g.op("Identity", variable), Session(g)
    session.run([], targets=[g.op("Assign", variable, int32(1))])
    double = g.op("AssignAdd", variable, g.op("Abs", snapshot))
    assert session.run([variable, snapshot], targets=[double]) == [2, 2]
    assert session.run([variable, g.op("Neg", double)]) == [4, -4]
    perhaps = g.op("AssignAdd", variable, g.op("Switch", int32(1), choice)[1])
    assert [session.run(variable, {choice: taken}, [perhaps]) for taken in (False, True)] == [4, 5]


def test_assign_checks_the_shape_unless_told_not_to():
    g = Graph()
    variable, value = g.op("VariableV2", dtype=float32, shape=[2]), g.placeholder()
    session = Session(g)
    with raises(Code.INVALID_ARGUMENT, "[2]"):
        session.run(g.op("Assign", variable, value), {value: float32([1, 2, 3])})
    assert session.run(g.op("Assign", variable, value, validate_shape=False), {value: float32([1, 2, 3])}).shape == (3,)


def test_a_counter_stops_at_its_limit():
    g = Graph()
    variable = g.op("VariableV2", dtype=int32, shape=[])
    count, session = g.op("CountUpTo", variable, limit=2), Session(g)
    session.run([], targets=[g.op("Assign", variable, int32(0))])
    assert [session.run(count), session.run(count)] == [0, 1]
    with raises(Code.OUT_OF_RANGE):
        session.run(count)
    assert session.run(variable) == 2


def test_an_op_reads_a_ref_once_its_other_inputs_are_ready():
    g = Graph()
    variable = g.op("VariableV2", dtype=float32, shape=[])
    total = g.op("AddV2", variable, g.op("Square", g.op("AssignAdd", variable, float32(2))))
    session = Session(g)
    session.run(g.op("Assign", variable, float32(1)))
    assert session.run(total) == 3 + 9


def test_an_update_stands_when_an_op_that_waited_for_it_fails():
    g = Graph()
    counter, divisor = g.op("VarHandleOp", dtype=int32, shape=[], shared_name="counter"), g.placeholder(int32)
    quotient = g.op("FloorDiv", int32([6, 8]), divisor, after=[g.op("AssignAddVariableOp", counter, int32(1))])
    read, session = g.op("ReadVariableOp", counter, dtype=int32), Session(g)
    session.run([], {}, [g.op("AssignVariableOp", counter, int32(0))])
    for count, bad in enumerate([int32([1, 2, 3]), int32(0), int32(0)], 1):
        with raises(Code.INVALID_ARGUMENT):
            session.run(quotient, {divisor: bad})
        assert session.run(read) == count
    assert_array_equal(session.run(quotient, {divisor: int32(2)}), [3, 4])
    assert session.run(read) == 4

"""Graphs, functions and sessions."""

import ctypes as c
import functools
import itertools
import weakref

from wire_format import Message, encode

from .library import Port, array_of, checked, lend_buffer, read_buffer, tf
from .tensors import STRING, as_array, dtype_number, new_tensor, take_tensor


def _shape_proto(shape):
    return {3: True} if shape is None else {2: [{1: -1 if size is None else int(size)} for size in shape]}


def _tensor_proto(value):
    array = as_array(value)
    dtype = dtype_number(array.dtype)
    return {1: dtype, 2: _shape_proto(array.shape), **({8: [*array.flat]} if dtype == STRING else {4: array.tobytes()})}


# By attr type: its field in an AttrValue, its field in a list, and how to convert one value.
ATTR_FIELDS = {
    "string": (2, 2, lambda text: text),
    "int": (3, 3, int),
    "float": (4, 4, float),
    "bool": (5, 5, bool),
    "type": (6, 6, dtype_number),
    "shape": (7, 7, _shape_proto),
    "tensor": (8, 8, _tensor_proto),
    "func": (10, 9, lambda function: {1: getattr(function, "name", function)}),
}


def encode_attr(kind, value):
    """An AttrValue proto, for a type as a schema spells it: "int", "list(shape)"."""
    field, list_field, convert = ATTR_FIELDS[kind.removeprefix("list(").removesuffix(")")]
    return encode({1: {list_field: [*map(convert, value)]}} if kind.startswith("list") else {field: convert(value)})


class Schema:
    def __init__(self, op_def):
        op = Message(op_def)
        self.list_inputs = [5 in arg or 6 in arg for arg in op.messages(2)]
        self.attr_types = {attr.text(1): attr.text(2) for attr in op.messages(4)}


@functools.cache
def schema(op):
    return Schema(read_buffer("TF_GraphGetOpDef", Graph(), op))


class Output(Port):
    """A TF_Output that keeps its graph alive."""

    def __init__(self, graph, oper, index=0):
        super().__init__(oper, index)
        self.graph = graph

    def __eq__(self, other):
        return isinstance(other, Port) and (self.oper, self.index) == (other.oper, other.index)

    def __hash__(self):
        return hash((self.oper, self.index))

    @property
    def operation(self):
        return Operation(self.graph, self.oper)

    @property
    def dtype(self):
        return tf.TF_OperationOutputType(self)

    @property
    def shape(self):
        """As inferred, with -1 for an unknown size, or None."""
        rank = checked("TF_GraphGetTensorNumDims", self.graph, self)
        dims = (c.c_int64 * max(rank, 0))()
        checked("TF_GraphGetTensorShape", self.graph, self, dims, rank)
        return None if rank < 0 else list(dims)


class Operation:
    def __init__(self, graph, oper):
        self.graph, self.oper, self._as_parameter_ = graph, oper, c.c_void_p(oper)

    @property
    def name(self):
        return tf.TF_OperationName(self).decode()

    @property
    def outputs(self):
        return [Output(self.graph, self.oper, i) for i in range(tf.TF_OperationNumOutputs(self))]


class Function:
    def __init__(self, pointer):
        self._as_parameter_ = c.c_void_p(pointer)
        self.name = tf.TF_FunctionName(pointer).decode()
        weakref.finalize(self, tf.TF_DeleteFunction, pointer)


class Graph:
    def __init__(self, borrowed=None):
        self._as_parameter_ = c.c_void_p(borrowed or tf.TF_NewGraph())
        self.delete = weakref.finalize(self, tf.TF_DeleteGraph, None if borrowed else self._as_parameter_)
        self._numbers, self._function_schemas, self.functions = itertools.count(), {}, []

    def op(self, op, /, *inputs, name=None, after=(), device=None, **attrs):
        """Adds a node, and returns its one Output, a list of several, or the Operation where it has none.

        An input is an Output or a constant, or a list of those where the op takes a list. Attrs are converted by their
        type in the schema; a shape may hold None, or be None. `after` lists control inputs.
        """
        op_schema = self._function_schemas.get(op) or schema(op)
        is_list = itertools.chain(op_schema.list_inputs, itertools.repeat(False))
        arguments = [[*map(self._output, x)] if next(is_list) else self._output(x) for x in inputs]
        protos = {attr: encode_attr(op_schema.attr_types[attr], value) for attr, value in attrs.items()}
        for value in attrs.values():
            for function in value if isinstance(value, list) else [value]:
                if isinstance(function, Function):
                    self.add_function(function)

        description = tf.TF_NewOperation(self, op, name or f"{op.lstrip('_')}_{next(self._numbers)}")
        for argument in arguments:
            if isinstance(argument, list):
                tf.TF_AddInputList(description, array_of(Port, argument), len(argument))
            else:
                tf.TF_AddInput(description, argument)
        for earlier in after:
            tf.TF_AddControlInput(description, earlier.oper)
        if device:
            tf.TF_SetDevice(description, device)
        for attr, proto in protos.items():
            checked("TF_SetAttrValueProto", description, attr, proto, len(proto))
        operation = Operation(self, checked("TF_FinishOperation", description))
        outputs = operation.outputs
        return outputs[0] if len(outputs) == 1 else outputs or operation

    def _output(self, value):
        return value if isinstance(value, Port) else self.constant(value)

    def constant(self, value, name=None):
        array = as_array(value)
        return self.op("Const", value=array, dtype=array.dtype, name=name)

    def placeholder(self, dtype="float32", shape=None, name=None):
        return self.op("Placeholder", dtype=dtype, shape=shape, name=name)

    def __getitem__(self, name):
        """The Output "node" or "node:1"."""
        node, _, index = name.partition(":")
        if not (oper := tf.TF_GraphOperationByName(self, node)):
            raise KeyError(name)
        return Output(self, oper, int(index or 0))

    def names(self):
        position = c.c_size_t(0)
        opers = iter(lambda: tf.TF_GraphNextOperation(self, c.byref(position)), None)
        return [tf.TF_OperationName(oper).decode() for oper in opers]

    def graph_def(self):
        return read_buffer("TF_GraphToGraphDef", self)

    def load(self, graph_def, options=None):
        default_options = tf.TF_NewImportGraphDefOptions()
        try:
            checked("TF_GraphImportGraphDef", self, lend_buffer(graph_def), options or default_options)
        finally:
            tf.TF_DeleteImportGraphDefOptions(default_options)
        return self

    def to_function(self, name, inputs, outputs, control_outputs=()):
        """A Function of every node but the inputs'. Pass it as an attr, or to add_function to use its name as an op."""
        ports = len(inputs), array_of(Port, inputs), len(outputs), array_of(Port, outputs), None
        controls = len(control_outputs), array_of(c.c_void_p, (x.oper for x in control_outputs)), None
        function = Function(
            checked("TF_GraphToFunctionWithControlOutputs", self, name, 0, -1, None, *ports, *controls, None, None)
        )
        function.called = list(self.functions)
        return function

    def add_function(self, function):
        for each in [*getattr(function, "called", []), function]:
            checked("TF_GraphCopyFunction", self, each, None)
            self._function_schemas[each.name] = Schema(read_buffer("TF_GraphGetOpDef", self, each.name))
            if each not in self.functions:
                self.functions.append(each)

    def gradients(self, ys, xs, seeds=None, prefix=None):
        """An Output for each x, or None where it has no gradient."""
        found, seeds = (Port * len(xs))(), seeds and array_of(Port, map(self._output, seeds))
        ends = array_of(Port, ys), len(ys), array_of(Port, xs), len(xs)
        checked("TF_AddGradientsWithPrefix", self, prefix, *ends, seeds, found)
        return [port.oper and Output(self, port.oper, port.index) for port in found]

    def while_loop(self, condition, body, initial, name="while"):
        """A Switch and Merge loop. `condition` and `body` each get a graph of their own, then the loop variables."""
        count, inputs = len(initial), array_of(Port, map(self._output, initial))
        params, results = checked("TF_NewWhile", self, inputs, count), (Port * count)()
        params.name = name.encode()
        params.cond_output = condition(Graph(params.cond_graph), *params.cond_inputs[:count])
        for i, output in enumerate(body(Graph(params.body_graph), *params.body_inputs[:count])):
            params.body_outputs[i] = output
        checked("TF_FinishWhile", c.byref(params), results)
        return [Output(self, port.oper, port.index) for port in results]


class Session:
    def __init__(self, graph, threads=0, config=b"", adopted=None):
        """`config` is a ConfigProto, and `adopted` a TF_Session* to take over."""
        options, config = tf.TF_NewSessionOptions(), encode({2: threads}) + config
        try:
            checked("TF_SetConfig", options, config, len(config))
            self._as_parameter_ = c.c_void_p(adopted or checked("TF_NewSession", graph, options))
        finally:
            tf.TF_DeleteSessionOptions(options)
        self.graph = graph
        self.delete = weakref.finalize(self, checked, "TF_DeleteSession", self._as_parameter_)

    def run_tensors(self, fetches, feeds, targets=(), timeout_ms=0, options=b"", metadata=None):
        """Takes and returns TF_Tensor pointers. `options` is a RunOptions, and `metadata` a TF_Buffer* to fill."""
        options += encode({2: timeout_ms}) if timeout_ms else b""
        results = (c.c_void_p * len(fetches))()
        checked(
            "TF_SessionRun", self, lend_buffer(options) if options else None,
            array_of(Port, feeds), array_of(c.c_void_p, feeds.values()), len(feeds),
            array_of(Port, fetches), results, len(fetches),
            array_of(c.c_void_p, (target.oper for target in targets)), len(targets), metadata,
        )  # fmt: skip
        return list(results)

    def run(self, fetches=(), feeds=None, targets=(), **how):
        """An array for one Output, and a list for a list. `feeds` maps Outputs to values."""
        is_one = isinstance(fetches, Port)
        tensors = {output: new_tensor(value) for output, value in (feeds or {}).items()}
        try:
            results = [*map(take_tensor, self.run_tensors([fetches] if is_one else fetches, tensors, targets, **how))]
        finally:
            for tensor in tensors.values():
                tf.TF_DeleteTensor(tensor)
        return results[0] if is_one else results


def run_op(op, /, *inputs, constants=False, **attrs):
    """Runs one op, and returns its one result or a list of them. The inputs are fed, or else built in as constants."""
    graph, feeds = Graph(), {}

    def feed(value):
        array = as_array(value)
        placeholder = graph.placeholder(array.dtype)
        feeds[placeholder] = array
        return placeholder

    if not constants:
        inputs = [
            [*map(feed, x)] if is_list else feed(x) for x, is_list in zip(inputs, schema(op).list_inputs, strict=True)
        ]
    made = graph.op(op, *inputs, **attrs)
    session = Session(graph)
    return session.run([], feeds, [made]) if isinstance(made, Operation) else session.run(made, feeds)

"""Seeds for the targets in cluster_target.cc and caller_targets.cc, whose field numbers these follow."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from millrace_testing import RESOURCE, Graph, dtype_number, encode_attr, read_buffer, schema
from millrace_testing.cluster import device, fixed64, server_def
from wire_format import Message, encode

Fields = dict[int, Any]

CREATE, UPDATE, ENQUEUE, RUN_COMPONENT, RECV_TENSOR, KEEP_ALIVE, WAIT, GET_STATUS, CLOSE, REPLY = range(1, 11)
CONTEXT_ID = 5
CONTEXT = fixed64(1, CONTEXT_ID)
HERE, THERE = device(0), device(1)
SERVER_DEF = server_def({"worker": ["localhost:1", "[::1]:2"]}, "worker", config=encode({15: 0}))
FLOAT = np.dtype(np.float32)
IMAGE = np.ones((1, 2, 2, 2), FLOAT)
ATTRS: dict[str, Any] = {"strides": [1] * 4, "ksize": [1] * 4, "padding": "SAME", "U": FLOAT, "reduction_axes": [1, 2]}
ATTRS |= {"op_names": ["Relu", "Neg"], "fused_ops": ["Mul"]}
API_DEFS = """op { graph_op_name: "Pack" visibility: HIDDEN endpoint { name: "stack" deprecated: true }
  in_arg { name: "values" rename_to: "parts" } arg_order: "values" out_arg { name: "output" description: 'a\\n' }
  attr { name: "axis" default_value { i: -1 } } summary: "Joins `values`."
  description_prefix: <<END
Along `axis`.
END
}"""


def tensor(value: Any) -> bytes:
    return Message(encode_attr("tensor", value)).raw(8)


def shape(dims: Sequence[int]) -> bytes:
    return Message(encode_attr("shape", dims)).raw(7)


def attrs_of(op: str, attrs: dict[str, Any]) -> list[Fields]:
    """Those of them that the op has."""
    kinds = schema(op).attr_types
    return [{1: name, 2: encode_attr(kinds[name], value)} for name, value in attrs.items() if name in kinds]


def node(name: str, op: str, *inputs: str, place: str = "", **attrs: Any) -> Fields:
    return {1: name, 2: op, 3: inputs, 4: place, 5: attrs_of(op, {"T": FLOAT, **attrs})}


def function(result: str, *nodes: Fields, name: str = "f") -> Fields:
    return {1: {1: name, 2: {1: "x", 3: 1}, 3: {1: "y", 3: 1}}, 3: nodes, 4: {1: "y", 2: result}}


def handle(op_id: int, place: str = HERE) -> Fields:
    return {1: {1: op_id, 2: 0, 3: place, 5: 1}}


def operation(op_id: int, op: str, *inputs: Fields, place: str = HERE, **attrs: Any) -> Fields:
    return {2: {1: op_id, 2: op, 5: attrs_of(op, attrs) if attrs else [], 6: place, 8: 7, 10: inputs}}


def enqueue(*items: Fields) -> Fields:
    return {ENQUEUE: CONTEXT + encode({3: items})}


def route(sender: str, receiver: str) -> dict[str, Any]:
    return {"send_device": sender, "recv_device": receiver, "tensor_name": "t", "send_device_incarnation": 1}


def calling(definition: Fields, *callees: Fields) -> list[Fields]:
    register = enqueue({4: {1: definition, 2: 1, 3: {1: callees}}})
    call = CONTEXT + encode({**operation(2, "f", {2: tensor(IMAGE)}), 3: 0})
    return [register, {RUN_COMPONENT: call}, enqueue(operation(-1, "Neg", handle(2)), {5: {1: 7}}, {8: {1: "f"}})]


def plain_requests() -> Iterator[list[Fields]]:
    yield [{GET_STATUS: b""}, {KEEP_ALIVE: CONTEXT}, {WAIT: CONTEXT}, {CLOSE: CONTEXT + fixed64(2, 1)}]
    yield [{UPDATE: encode({1: SERVER_DEF, 2: {1: THERE}}) + fixed64(3, CONTEXT_ID) + fixed64(4, 2)}]
    yield [{RECV_TENSOR: {1: 7, 2: f"{HERE};0000000000000001;{THERE};t;0:0"}}]
    for value in IMAGE, np.array([b"ab", b""], object), np.ones(1 << 16, bool):
        keep = {3: {1: 1, 2: tensor(value), 3: HERE}}
        yield [enqueue(keep, operation(-1, "Identity", handle(1)), handle(1), {6: {}})]
    yield [
        enqueue(
            operation(1, "VarHandleOp", dtype=FLOAT, shape=None, shared_name="v"),
            operation(2, "AssignVariableOp", handle(1), {2: tensor(IMAGE)}, dtype=FLOAT),
            operation(-1, "ReadVariableOp", handle(1), dtype=FLOAT),
        )
    ]
    send = operation(1, "_Send", {2: tensor(IMAGE)}, **route(HERE, HERE))
    yield [enqueue(send, operation(2, "_Recv", tensor_type=FLOAT, **route(HERE, HERE)))]


def with_a_peer() -> Iterator[list[Fields]]:
    made, fetched = {REPLY: {1: {1: shape(IMAGE.shape)}}}, {REPLY: {1: [{2: tensor(IMAGE)}, {}]}}
    arrived = {REPLY: {1: tensor(IMAGE), 2: 0}}
    yield [enqueue(operation(1, "Neg", {2: tensor(IMAGE)}, place=THERE)), made, fetched]
    yield [enqueue(operation(1, "Neg", handle(9, THERE))), fetched, {REPLY: b""}]
    yield [enqueue(operation(1, "_Recv", tensor_type=FLOAT, **route(THERE, HERE))), arrived]
    resource = {2: {1: RESOURCE, 14: {1: THERE, 3: "v"}}}
    yield [enqueue(operation(1, "ReadVariableOp", resource, dtype=FLOAT)), {REPLY: {1: {}}}, made, fetched]
    yield [*calling(function("n:y:0", node("n", "Neg", "x", place=THERE), node("m", "Neg", "n:y:0"))), made, fetched]
    receive = node("in", "_Recv", tensor_type=FLOAT, **route(THERE, HERE))
    yield [*calling(function("in:tensor:0", receive, node("out", "_Send", "x", **route(HERE, THERE)))), arrived]


def parts_of_functions() -> Iterator[list[Fields]]:
    """As TensorFlow's client sends them: with its optimised ops, and with control flow lowered to dataflow."""
    for op, inputs, output in [
        ("_UnaryOpsComposition", 1, "y"),
        ("_MklSwish", 1, "activations"),
        ("_MklMatMul", 2, "product"),
        ("_MklLayerNorm", 3, "y"),
        ("_MklFusedInstanceNorm", 3, "y"),
        ("_MklFusedBatchMatMulV2", 3, "output"),
        ("_MklNativeConv2DBackpropFilterWithBias", 3, "bias_grad"),
        ("_MklNativePadWithFusedConv2D", 4, "output"),
        ("_MklNativeMaxPool", 1, "output"),
        ("_MklNativeMaxPoolGrad", 4, "output"),
        ("_FusedBatchNormEx", 6, "y"),
    ]:
        yield calling(function(f"n:{output}:0", node("n", op, *["x"] * inputs, **ATTRS)))
    loop = [
        node("enter", "Enter", "x", frame_name="loop"),
        node("merge", "Merge", "enter:output:0", "next:output:0", N=2),
        node("send", "_Send", "merge:output:0", **route(HERE, THERE)),
        node("more", "_Recv", "^merge", tensor_type=np.dtype(bool), **route(THERE, HERE)),
        node("test", "LoopCond", "more:tensor:0"),
        node("switch", "Switch", "merge:output:0", "test:output:0"),
        node("call", "PartitionedCall", "switch:output_true:0", Tin=[FLOAT], Tout=[FLOAT], f="g"),
        node("next", "NextIteration", "call:output:0"),
        node("exit", "Exit", "switch:output_false:0"),
    ]
    answers = [{REPLY: {1: tensor(np.bool_(more))}} for more in (True, False)]
    yield [*calling(function("exit:output:0", *loop), function("n:y:0", node("n", "Neg", "x"), name="g")), *answers]


def conversations() -> Iterator[bytes]:
    create = {CREATE: encode({1: SERVER_DEF, 3: 60, 6: {1: THERE, 2: "CPU", 4: 1}, 10: 1}) + fixed64(7, CONTEXT_ID)}
    for steps in (*plain_requests(), *with_a_peer(), *parts_of_functions()):
        yield b"".join(map(encode, [create, *steps]))


def options() -> Iterator[bytes]:
    config = {1: {1: "CPU", 2: 2}, 2: 1, 5: 1, 7: 1, 11: 1000}
    summary = "DebugNumericSummary(mute_if_healthy=true;upper_bound=9)"
    for name, debug_op in itertools.product(["y", "*"], [summary, "DebugIdentity", "DebugNanCount"]):
        watch = {1: name, 2: 0, 3: debug_op, 4: "file://dumps", 5: 1}
        yield encode({1: config, 2: {1: 3, 2: 1000, 6: {4: watch, 10: 1}}})
    yield encode({3: SERVER_DEF + encode({6: 3})})
    yield encode({4: read_buffer("TF_GraphGetOpDef", Graph(), "Pack"), 5: API_DEFS})
    yield encode({6: {1: 1, 2: {1: shape([2, -1]), 2: 1}}})
    yield from (encode({7: name}) for name in (HERE, "/cpu:0", "cuda:1", "/job:*/device:GPU:*"))
    yield encode({8: "4 6 0,2:-"})


def command_inputs(files: Sequence[bytes]) -> Iterator[bytes]:
    texts = [b"[[1, 2.5], [NaN, -Infinity]] // note", b"[true, 18446744073709551615]", b'["a", "\\u00e9"]']
    dtypes = itertools.cycle(["float32", "int16", "uint16", "complex64", "uint64"])
    shapes = itertools.cycle([[-1, -1, -1, 3], [1, 4, 5, 5], [-1], [6, 6], [1, -1, 2], [1, 153], []])
    for file in (*texts, *files) * 2:
        yield encode({1: file, 2: dtype_number(np.dtype(next(dtypes))) - 1, 3: shape(next(shapes)), 4: 1})

"""Sessions through the C ABI, and how programs link to it."""

import ctypes as c
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from millrace_testing import (
    Code,
    Graph,
    Port,
    Session,
    array_of,
    checked,
    encode_attr,
    new_tensor,
    raises,
    run_op,
    take_tensor,
    tf,
)
from millrace_testing.library import LIBRARY, ROOT, declarations
from millrace_testing.processes import in_new_process
from wire_format import encode


def test_a_frozen_graph_serves_several_threads_after_its_graph_is_deleted():
    """As FFmpeg uses the library."""
    source = Graph()
    source.op("Mul", source.placeholder(name="x"), 2.0, name="y")
    g = Graph().load(source.graph_def())
    x, y, session = g["x"], g["y"], Session(g, config=encode({2: 2, 5: 2, 7: True}))
    g.delete()
    with ThreadPoolExecutor(4) as threads:
        got = list(threads.map(lambda n: session.run(y, {x: np.full(n % 5 + 1, n, "f4")})[0], range(200)))
    assert got == list(range(0, 400, 2))
    checked("TF_CloseSession", session)
    with raises(Code.CANCELLED):
        session.run(y, {x: 1.0})


def test_many_feeds_and_fetches():
    g = Graph()
    feeds = {g.placeholder("int32"): n for n in range(40)}
    assert Session(g).run([g.op("Neg", x) for x in feeds], feeds) == [-n for n in range(40)]


@pytest.mark.parametrize("num_inputs", [0, 1])
def test_a_failed_run_leaves_null_outputs(num_inputs):
    g, output = Graph(), c.c_void_p(1)
    x = g.placeholder()
    with raises(Code.INVALID_ARGUMENT):
        checked(
            "TF_SessionRun", Session(g), None, None, None, num_inputs, c.byref(x), c.byref(output), 1, None, 0, None
        )
    assert output.value is None


def print_to_listeners(path):
    heard, listener_type = [], c.CFUNCTYPE(None, c.c_char_p)
    listeners = [listener_type(lambda text, n=n: heard.append((n, text))) for n in (1, 2)]
    for listener in listeners:
        tf.TF_RegisterLogListener(listener)
    for stream in "stderr", f"file://{path}":
        run_op("PrintV2", stream, output_stream=stream, end="!")
    assert heard == [(1, b"stderr!"), (2, b"stderr!")]


def test_listeners_take_what_is_printed_except_to_a_file(tmp_path):
    in_new_process(print_to_listeners, str(tmp_path / "log"))
    assert (tmp_path / "log").read_text() == f"file://{tmp_path}/log!"


def test_options_that_cannot_be_obeyed_are_refused():
    options = tf.TF_NewSessionOptions()
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_SetConfig", options, b"\xff", 1)
    tf.TF_SetTarget(options, "elsewhere")
    with raises(Code.UNIMPLEMENTED, "elsewhere"):
        checked("TF_NewSession", Graph(), options)
    tf.TF_DeleteSessionOptions(options)
    for loader in "TF_LoadLibrary", "TF_LoadPluggableDeviceLibrary", "TF_RegisterFilesystemPlugin":
        with raises(Code.UNIMPLEMENTED, "plugin.so"):
            checked(loader, "plugin.so")


def test_devices_follow_the_config():
    counts = [{1: "CPU", 2: 2}, {1: "GPU", 2: 0}, {1: "SYCL", 2: 0}]
    devices = checked("TF_SessionListDevices", Session(Graph(), config=encode({1: counts})))
    name, kind, memory, incarnation = (
        checked(f"TF_DeviceList{field}", devices, 1) for field in ("Name", "Type", "MemoryBytes", "Incarnation")
    )
    assert (tf.TF_DeviceListCount(devices), name, kind) == (2, b"/job:localhost/replica:0/task:0/device:CPU:1", b"CPU")
    assert memory > 0 and incarnation not in (0, checked("TF_DeviceListIncarnation", devices, 0))
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_DeviceListName", devices, 2)
    tf.TF_DeleteDeviceList(devices)


def run_one(function, session, handle_or_options, feed, value, fetch, *more):
    tensor, output = c.c_void_p(new_tensor(value)), c.c_void_p()
    try:
        checked(
            function, session, handle_or_options, feed, c.byref(tensor), 1, fetch, c.byref(output), 1, None, 0, *more
        )
    finally:
        tf.TF_DeleteTensor(tensor)
    return take_tensor(output)


def test_a_partial_run_ends_with_its_last_part():
    g, handle = Graph(), c.c_char_p()
    a, b = g.placeholder(), g.placeholder()
    early = g.op("Square", a)
    late, session = g.op("Sub", early, b), Session(g)
    checked(
        "TF_SessionPRunSetup",
        session,
        array_of(Port, [a, b]),
        2,
        array_of(Port, [early, late]),
        2,
        None,
        0,
        c.byref(handle),
    )
    assert run_one("TF_SessionPRun", session, handle, c.byref(a), 3.0, c.byref(early)) == 9
    assert run_one("TF_SessionPRun", session, handle, c.byref(b), 4.0, c.byref(late)) == 5
    with raises(Code.INVALID_ARGUMENT, "setup"):
        run_one("TF_SessionPRun", session, handle, c.byref(a), 3.0, c.byref(early))
    tf.TF_DeletePRunHandle(handle)


def test_a_deprecated_session_grows_and_runs_by_name():
    def names(*texts):
        return array_of(c.c_char_p, texts)

    g, options, handle = Graph(), tf.TF_NewSessionOptions(), c.c_char_p()
    g.placeholder(name="x")
    session = checked("TF_NewDeprecatedSession", options)
    for part in (
        g.graph_def(),
        encode({1: {1: "y", 2: "Neg", 3: "x", 5: {1: "T", 2: encode_attr("type", "float32")}}, 4: {1: 2129}}),
    ):
        checked("TF_ExtendGraph", session, part, len(part))
    assert run_one("TF_Run", session, None, names(b"x"), 2.0, names(b"y:0"), None) == -2
    checked("TF_PRunSetup", session, names(b"x:0"), 1, names(b"y:0"), 1, None, 0, c.byref(handle))
    assert run_one("TF_PRun", session, handle, names(b"x:0"), 3.0, names(b"y:0")) == -3
    tf.TF_DeletePRunHandle(handle)
    with raises(Code.INVALID_ARGUMENT, "z"):
        run_one("TF_Run", session, None, names(b"x"), 2.0, names(b"z:0"), None)
    checked("TF_Reset", options, None, 0)
    with raises(Code.CANCELLED):
        run_one("TF_Run", session, None, names(b"x"), 2.0, names(b"y:0"), None)
    checked("TF_CloseDeprecatedSession", session)
    checked("TF_DeleteDeprecatedSession", session)
    tf.TF_DeleteSessionOptions(options)


def test_exports_are_declared_and_carry_the_version():
    table = subprocess.run(["nm", "-D", "--defined-only", LIBRARY], capture_output=True, text=True, check=True).stdout
    exports = {line.split()[-1] for line in table.splitlines() if " A " not in line}
    assert "TF_SessionRun@@VERS_1.0" in exports and exports <= {f"{name}@@VERS_1.0" for name in declarations()}


PROGRAM = r"""
#include <stdio.h>
#include "tensorflow/c/c_api_experimental.h"
#include "tensorflow/core/platform/ctstring_internal.h"
#ifndef TENSORFLOW_C_TF_TSTRING_H_
#error cppflow tests this guard
#endif
int main(void) {
  TF_TString text, moved;
  TF_Status* status = TF_NewStatus();
  TF_TString_Init(&text);
  TF_TString_Init(&moved);
  TF_TString_AssignView(&text, "borrowed text", 8);
  for (int i = 0; i < 10; ++i) TF_TString_AppendN(&text, "+abc", 4);
  TF_TString_Move(&moved, &text);
  TF_TString_Resize(&moved, 50, '.');
  printf("%s %zu ", TF_StringGetDataPointer(&moved), TF_StringGetSize(&text));
  TF_TString_Resize(&moved, 3, '.');
  printf("%s %d", TF_TString_GetMutableDataPointer(&moved), TF_GetCode(status) == TSL_OK);
  TF_DeleteStatus(status);
}
"""


@pytest.mark.parametrize("compiler, flags", [("gcc", ["-xc", "-std=c99"]), ("g++", ["-xc++", "-std=c++11"])])
def test_a_program_compiles_links_and_runs(compiler, flags, tmp_path):
    folder, program = LIBRARY.parent, tmp_path / "program"
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/include"]
    links = [f"-L{folder}", f"-Wl,-rpath,{folder},--no-as-needed", "-ltensorflow_framework", "-ltensorflow"]
    subprocess.run([compiler, *flags, *strict, "-", "-o", program, *links], input=PROGRAM.encode(), check=True)
    assert (
        subprocess.run([program], capture_output=True, check=True).stdout == b"borrowed" + b"+abc" * 10 + b".. 0 bor 1"
    )
    assert b"libtensorflow.so.2" in program.read_bytes()

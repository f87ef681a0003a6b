"""Clusters of worker processes on this machine."""

import contextlib
import os
import re
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from wire_format import encode

from .command import MILLRACE
from .eager import Context, Handle
from .library import BUILD, ROOT, Code, checked, tf

HAS_MODULE = (BUILD / "lib/libmillrace_remote.so").exists()


def device(task, job="worker"):
    return f"/job:{job}/replica:0/task:{task}/device:CPU:0"


def full_device(handle):
    return checked("TFE_TensorHandleDeviceName", handle).decode()


def copy(context, value, target):
    return Handle(checked("TFE_TensorHandleCopyToDevice", Handle.of(value), context, target))


def devices_of(context):
    devices = checked("TFE_ContextListDevices", context)
    names = [checked("TF_DeviceListName", devices, i).decode() for i in range(tf.TF_DeviceListCount(devices))]
    tf.TF_DeleteDeviceList(devices)
    return [name for name in names if "CPU" in name]


def server_def(jobs, job, task=0, config=b""):
    cluster = [{1: name, 2: [{1: i, 2: address} for i, address in enumerate(tasks)]} for name, tasks in jobs.items()]
    return encode({1: {1: cluster}, 2: job, 3: task, 4: config, 5: "grpc"})


def free_addresses(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def eventually(condition, seconds=5):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.02)


class Cluster(contextlib.ExitStack):
    """Starts a worker for each address, or that many on loopback."""

    def __init__(self, workers=1, start=True):
        super().__init__()
        self.addresses = free_addresses(workers) if isinstance(workers, int) else workers
        self.workers = {}
        for task in range(len(self.addresses) if start else 0):
            self.start(task)

    def start(self, task, prefix=(), **variables):
        arguments = "worker", "--cluster", "worker=" + ",".join(self.addresses), "--task", str(task), "--threads", "1"
        command, environment = [*prefix, MILLRACE, *arguments], {**os.environ, **variables}
        worker = self.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, env=environment))
        self.callback(worker.kill)
        assert worker.stdout.readline().startswith(b"Serving")
        self.workers[task] = worker

    def kill(self, task):
        self.workers[task].kill()
        self.workers[task].wait()

    def megabytes(self, task=0):
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.workers[task].pid}/status").read_text())[1]) >> 10

    def client_def(self, job="localhost", config=b""):
        """A serialized ServerDef and its length. No worker calls the client back, so any port does."""
        proto = server_def({job: ["127.0.0.1:0"], "worker": self.addresses}, job, config=config)
        return proto, len(proto)

    def connect(self, is_async=False, keep_alive=600, **how):
        context = Context(is_async)
        self.callback(context.delete)
        checked("TFE_ContextSetServerDef", context, keep_alive, *self.client_def(**how))
        return context


def python(code, *arguments, prefix=()):
    """A process that runs `code` with the tests on its path."""
    environment = {**os.environ, "PYTHONPATH": f"{ROOT}/tests/python:{ROOT}/tools"}
    command = [*prefix, sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True)


class RawCall:
    """One gRPC request of any bytes, on an HTTP/2 connection of its own. Both sides must stay under 16 KiB."""

    DATA, HEADERS, SETTINGS, END_STREAM, END_HEADERS = 0, 1, 4, 1, 4

    def __init__(self, address, method, request):
        host, port = address.split(":")
        self.socket = socket.create_connection((host, int(port)), timeout=10)
        service = "WorkerService" if method in ("GetStatus", "RecvTensor") else "eager.EagerService"
        headers = {":method": "POST", ":scheme": "http", ":path": f"/tensorflow.{service}/{method}"}
        headers |= {":authority": address, "content-type": "application/grpc", "te": "trailers"}
        block = b"".join(b"\0%c%s%c%s" % (len(k), k.encode(), len(v), v.encode()) for k, v in headers.items())
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self._send(self.SETTINGS, 0, 0, b"")
        self._send(self.HEADERS, self.END_HEADERS, 1, block)
        self._send(self.DATA, self.END_STREAM, 1, struct.pack(">BI", 0, len(request)) + request)

    def _send(self, kind, flags, stream, payload):
        self.socket.sendall(len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload)

    def result(self):
        """The status code and the reply."""
        reply = b""
        with self.socket, self.socket.makefile("rb") as frames:
            while True:
                header = frames.read(9)
                payload = frames.read(int.from_bytes(header[:3], "big"))
                if header[3] == self.DATA:
                    reply += payload
                elif header[3] == self.HEADERS and (found := re.search(rb"grpc-status([\1\2])", payload)):
                    return Code(int(payload[found.end() :][: found[1][0]])), reply[5:]


def fixed64(field, value):
    return bytes([field << 3 | 1]) + struct.pack("<Q", value)

"""What a cluster promises about its addresses, and about peers that fail."""

import concurrent.futures
import contextlib
import functools
import os
import random
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Code, StatusError, checked, raises, tf
from millrace_testing.cluster import (
    HAS_MODULE,
    Cluster,
    RawCall,
    copy,
    device,
    eventually,
    fixed64,
    python,
    server_def,
)
from millrace_testing.eager import Context
from numpy import float32, int32
from test_remote import define, read, variable
from wire_format import encode

pytestmark = pytest.mark.skipif(not HAS_MODULE, reason="this build has no remote module")

FIRST, SECOND, FIRST_TASK = device(0), device(1), "/job:worker/replica:0/task:0"
TIMEOUT = 1
# What docs/distributed.md promises, and some slack for a busy machine.
BOUND = 1.1 * TIMEOUT + 0.2 + 2


@pytest.fixture(autouse=True)
def short_timeout(monkeypatch):
    monkeypatch.setenv("MILLRACE_REMOTE_TIMEOUT_MS", str(TIMEOUT * 1000))


@contextlib.contextmanager
def fails_in_time(code, bound=BOUND):
    start = time.monotonic()
    with raises(code):
        yield
    assert time.monotonic() - start < bound


def negate(context, where=FIRST):
    return context.op("Neg", float32(1), device=where).numpy()


def run_for_ever(context):
    define(context, "always", lambda g, x: [g.op("Equal", x, x)], float32)
    define(context, "flip", lambda g, x: [g.op("Neg", x)], float32)
    context.op("While", [float32(1)], cond="always", body="flip", device=FIRST)
    context.wait()


@pytest.mark.parametrize("is_async", [False, True])
def test_a_dead_worker_is_unavailable_and_rejoins_after_a_restart(is_async):
    with Cluster(2) as cluster:
        context = cluster.connect(is_async)
        lost, kept = variable(context, 1, FIRST), variable(context, 2, SECOND)
        define(context, "square", lambda g, x: [g.op("Square", x)], float32)
        assert context.op("square", float32(2), device=FIRST).numpy() == 4
        assert checked("TFE_ContextCheckAlive", context, FIRST_TASK)
        cluster.kill(0)
        with fails_in_time(Code.UNAVAILABLE):
            negate(context)
        tf.TFE_ContextAsyncClearError(context)
        assert not checked("TFE_ContextCheckAlive", context, FIRST_TASK)
        assert negate(context, None) == negate(context, SECOND) == -1

        cluster.start(0)
        assert checked("TFE_ContextCheckAlive", context, FIRST_TASK)
        with raises(Code.ABORTED, "Unable to find a context_id"):
            negate(context)
        tf.TFE_ContextAsyncClearError(context)
        checked("TFE_ContextUpdateServerDef", context, 600, *cluster.client_def())
        square = context.op("square", context.op("ReadVariableOp", kept, dtype=float32), device=FIRST)
        assert copy(context, square, SECOND).numpy() == 4
        with raises(Code.UNAVAILABLE, "restarted"):
            read(context, lost)


def test_a_frozen_worker_exceeds_the_deadline_and_goes_on_when_it_thaws():
    with Cluster(2) as cluster:
        context = cluster.connect()
        value = context.op("Neg", float32(3), device=FIRST)
        cluster.workers[0].send_signal(signal.SIGSTOP)
        with fails_in_time(Code.DEADLINE_EXCEEDED):
            copy(context, np.ones(1 << 22, float32), FIRST)
        with fails_in_time(Code.DEADLINE_EXCEEDED):
            copy(context, value, SECOND)
        assert not checked("TFE_ContextCheckAlive", context, FIRST_TASK)
        cluster.workers[0].send_signal(signal.SIGCONT)
        assert value.numpy() == -3


def test_a_busy_worker_is_not_taken_for_dead_and_serves_others_and_can_be_stopped():
    with concurrent.futures.ThreadPoolExecutor() as threads, Cluster() as cluster:
        endless = threads.submit(run_for_ever, cluster.connect())
        time.sleep(1.1 * TIMEOUT + 0.5)
        assert not endless.done() and negate(cluster.connect()) == -1
        cluster.workers[0].terminate()
        assert cluster.workers[0].wait(5) == 0
        with raises(Code.UNAVAILABLE):
            endless.result(5)


def test_joining_waits_for_a_late_worker_but_not_for_ever():
    with concurrent.futures.ThreadPoolExecutor() as threads, Cluster(start=False) as cluster:
        context = Context()
        with fails_in_time(Code.UNAVAILABLE):
            checked("TFE_ContextSetServerDefWithTimeoutAndRetries", context, 600, *cluster.client_def(), 300, 1, False)
        assert negate(context, None) == -1
        joining = threads.submit(cluster.connect)
        time.sleep(0.2)
        cluster.start(0)
        assert negate(joining.result()) == -1


def hold_memory_and_run_for_ever(address):
    context = Cluster([address], start=False).connect(keep_alive=1)
    ones = context.op("Fill", int32([100, 1 << 18]), float32(1), device=FIRST)
    handle = variable(context, None, FIRST, "large")
    context.op("AssignVariableOp", handle, context.op("Neg", ones, device=FIRST))
    print("holding", flush=True)
    run_for_ever(context)


def test_a_worker_keeps_an_idle_client_s_state_and_drops_that_of_one_that_vanished():
    with Cluster() as cluster:
        idle = cluster.connect(keep_alive=1)
        kept, before = variable(idle, 5, FIRST), cluster.megabytes()
        code = "import sys, test_remote_faults as t; t.hold_memory_and_run_for_ever(sys.argv[1])"
        with python(code, cluster.addresses[0]) as client:
            try:
                assert client.stdout.readline() == "holding\n" and cluster.megabytes() > before + 190
                time.sleep(0.5)
            finally:
                client.kill()
        eventually(lambda: cluster.megabytes() < before + 30)
        assert read(idle, kept) == 5


def test_a_deleted_context_frees_its_state_at_once():
    with Cluster() as cluster:
        context, before = cluster.connect(), cluster.megabytes()
        large = context.op("Fill", int32([100, 1 << 18]), float32(1), device=FIRST)
        context.delete()
        assert cluster.megabytes() < before + 30
        with raises(Code.FAILED_PRECONDITION, "deleted"):
            large.numpy()


@pytest.mark.parametrize("limited", ["client", "worker"])
def test_messages_have_a_limit(limited, monkeypatch):
    with Cluster(start=False) as cluster:
        cluster.start(0, MILLRACE_REMOTE_MAX_MB="1" if limited == "worker" else "")
        monkeypatch.setenv("MILLRACE_REMOTE_MAX_MB", "1" if limited == "client" else "")
        context = cluster.connect()
        with raises(Code.RESOURCE_EXHAUSTED):
            copy(context, np.ones(1 << 18, float32), FIRST)
        with raises(Code.RESOURCE_EXHAUSTED):
            context.op("Fill", int32([1 << 18]), float32(1), device=FIRST).numpy()
        assert copy(context, np.ones(250_000, float32), FIRST).numpy().sum() == 250_000


def test_malformed_requests_get_a_status_and_harm_no_other_client():
    with Cluster() as cluster:
        [address], bystander = cluster.addresses, cluster.connect()
        kept = variable(bystander, 5, FIRST)

        def ask(method, request):
            return RawCall(address, method, request).result()[0]

        def enqueue(item):
            return fixed64(1, 9) + encode({3: item})

        scalar = {1: 1, 5: 2.0}
        negation = {1: 1, 2: "Neg", 5: {1: "T", 2: {6: 1}}, 6: FIRST, 10: {2: scalar}}
        assert ask("CreateContext", encode({1: server_def({"worker": [address]}, "worker")}) + fixed64(7, 9)) == Code.OK
        assert ask("Enqueue", enqueue({2: negation})) == Code.OK
        for item, code in [
            ({99: 1, 2: negation | {10: {99: 1, 2: scalar}}}, Code.OK),
            ({7: {}, 2: negation}, Code.OK),
            ({5: {99: "unknown", 1: 3}}, Code.OK),
            ({8: {99: 1, 1: "f"}}, Code.OK),
            ({99: {}}, Code.UNIMPLEMENTED),
            ({}, Code.INVALID_ARGUMENT),
            ({7: {}}, Code.UNIMPLEMENTED),
            ({2: {2: "NoSuchOp"}}, Code.NOT_FOUND),
            ({2: negation | {10: []}}, Code.INVALID_ARGUMENT),
            ({2: negation | {10: {1: {1: 77}}}}, Code.INVALID_ARGUMENT),
            ({2: negation | {6: "/no"}}, Code.INVALID_ARGUMENT),
            ({2: {2: "_Recv"}}, Code.INVALID_ARGUMENT),
            ({3: {2: {1: 1, 2: {2: {1: 1 << 40}}}}}, Code.RESOURCE_EXHAUSTED),
            ({3: {2: {1: 1, 2: {2: {1: 1 << 20}}, 4: b"short"}}}, Code.INVALID_ARGUMENT),
            ({4: {1: b"\xff"}}, Code.INVALID_ARGUMENT),
        ]:
            assert ask("StreamingEnqueue", enqueue(item)) == code, item
        assert ask("Enqueue", fixed64(1, 10)) == Code.ABORTED
        assert ask("NoSuchMethod", b"") == Code.UNIMPLEMENTED
        for method in "CreateContext", "UpdateContext", "Enqueue", "RunComponentFunction", "KeepAlive", "RecvTensor":
            assert ask(method, b"\x0a\xff") == Code.INVALID_ARGUMENT

        generator, codes = random.Random(0), set()
        for _ in range(300):
            damaged = bytearray(enqueue({2: negation}))
            damaged[generator.randrange(9, len(damaged))] = generator.randrange(256)
            codes.add(ask("Enqueue", bytes(damaged)))
        assert Code.INVALID_ARGUMENT in codes and Code.INTERNAL not in codes
        with socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as junk:
            junk.sendall(generator.randbytes(1000))
        assert read(bystander, kept) == 5


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_can_still_compute():
    with Cluster() as cluster:
        context = cluster.connect()
        assert negate(context) == -1
        if (child := os.fork()) == 0:
            signal.alarm(5)
            try:
                negate(context)
            except StatusError as error:
                is_right = error.code == Code.FAILED_PRECONDITION and negate(context, None) == -1
                context.delete()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0 and negate(context) == -1


UNSHARE = "unshare", "--map-root-user", "--net"
NEAR, FAR = "10.9.0.1", "10.9.0.2"


def ip(command, prefix=()):
    subprocess.run([*prefix, "ip", *command.split()], check=True)


def on_two_machines(scenario):
    """Runs it in a network namespace with the address NEAR, with the command prefix of another that has FAR."""

    def inside(folder):
        with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as far_end:
            eventually(lambda: os.readlink(f"/proc/{far_end.pid}/ns/net") != os.readlink("/proc/self/ns/net"))
            far = "nsenter", "--net", "--target", str(far_end.pid)
            ip(f"link add wire type veth peer name wire netns {far_end.pid}")
            for prefix, address in ((), NEAR), (far, FAR):
                for command in "link set lo up", f"address add {address}/24 dev wire", "link set wire up":
                    ip(command, prefix)
            scenario(Path(folder), far)

    def test(tmp_path):
        if subprocess.run(f"{' '.join(UNSHARE)} ip link add type veth", shell=True, capture_output=True).returncode:
            pytest.skip("this machine allows no network namespaces")
        code = f"import sys, test_remote_faults as t; t.{scenario.__name__}.inside(sys.argv[1])"
        with python(code, tmp_path, prefix=UNSHARE) as process:
            assert process.wait() == 0

    test.inside = inside
    return test


@on_two_machines
def test_plain_text_leaves_loopback_only_when_asked_to(folder, far):
    for host in NEAR, "0.0.0.0", "[::]":
        proto = server_def({"worker": [f"{host}:2222"]}, "worker")
        with raises(Code.PERMISSION_DENIED, "MILLRACE_ALLOW_PLAINTEXT=1"):
            checked("TF_NewServer", proto, len(proto))
    with Cluster([f"{FAR}:2222"], start=False) as cluster:
        cluster.start(0, far, MILLRACE_ALLOW_PLAINTEXT="1")
        with raises(Code.PERMISSION_DENIED, "MILLRACE_TLS_CERT"):
            cluster.connect()
        os.environ["MILLRACE_ALLOW_PLAINTEXT"] = "1"
        assert negate(cluster.connect()) == -1


@on_two_machines
def test_a_worker_listens_only_on_its_own_address(folder, far):
    os.environ["MILLRACE_ALLOW_PLAINTEXT"] = "1"
    with Cluster(["localhost:2222", f"{NEAR}:2223"]) as cluster:
        assert negate(cluster.connect()) == -1
        for address in (NEAR, 2222), ("127.0.0.2", 2222), ("127.0.0.1", 2223):
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(address)


@on_two_machines
def test_an_unreachable_worker_gives_an_error_in_time(folder, far):
    os.environ["MILLRACE_ALLOW_PLAINTEXT"] = "1"
    with Cluster([f"{FAR}:2222"], start=False) as cluster:
        cluster.start(0, far)
        context = cluster.connect()
        value = context.op("Neg", float32(3), device=FIRST)
        # Packets then vanish without a word.
        ip(f"neighbour replace {FAR} lladdr 02:00:00:00:00:01 dev wire")
        for attempt in value.numpy, value.numpy:  # On the old connection, and on a new one.
            with fails_in_time(Code.DEADLINE_EXCEEDED):
                attempt()
        ip(f"neighbour delete {FAR} dev wire")
        assert value.numpy() == -3


def certify(folder, name, address=None, authority=None):
    """The variables for a new key. Without an authority, it is one."""
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN={name}".split()
    if authority:
        command += ["-CA", folder / f"{authority}.pem", "-CAkey", folder / f"{authority}.key"]
        command += ["-addext", f"subjectAltName=IP:{address}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return {"MILLRACE_TLS_KEY": str(key), "MILLRACE_TLS_CERT": str(certificate), "MILLRACE_TLS_CA": f"{folder}/ca.pem"}


@on_two_machines
def test_mutual_tls_admits_only_peers_that_the_authority_signed(folder, far):
    issue = functools.partial(certify, folder)
    issue("ca"), issue("stranger")
    member = issue("near", NEAR, "ca")

    def is_refused(cluster, variables):
        os.environ.update(dict.fromkeys(member, "") | variables)
        with raises(Code.UNAVAILABLE):
            checked("TFE_ContextSetServerDefWithTimeout", Context(), 0, *cluster.client_def(), 500, False)

    with Cluster([f"{FAR}:2222", f"{NEAR}:2222"], start=False) as cluster:
        cluster.start(0, far, **issue("far", FAR, "ca"))
        cluster.start(1, **member)
        is_refused(cluster, {"MILLRACE_ALLOW_PLAINTEXT": "1"})
        is_refused(cluster, issue("outsider", NEAR, "stranger") | {"MILLRACE_ALLOW_PLAINTEXT": ""})
        os.environ.update(member)
        context = cluster.connect()
        assert context.op("Square", context.op("Neg", float32(3), device=FIRST), device=SECOND).numpy() == 9

        cluster.kill(0)
        cluster.start(0, far, **member)  # Signed, but for another address.
        is_refused(cluster, member)
    os.environ["MILLRACE_TLS_CA"] = ""
    with raises(Code.INVALID_ARGUMENT, "needs all of"):
        cluster.connect()

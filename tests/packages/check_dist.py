"""What `./dev package` left in dist/, as a user gets it. `./dev test package` runs this; `./dev test` does not."""

import os
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Graph, run_op
from millrace_testing.library import ROOT
from millrace_testing.manual import run_console

DIST, DIGITS = ROOT / "dist", ROOT / "examples/digits"
ARCHIVE, *ADD_ONS = sorted(DIST.glob("*.tar.gz"), key=lambda path: len(path.name))
[WHEEL] = DIST.glob("*.whl")
RUNTIMES = re.compile(r"ld-linux.*|lib(c|m|gcc_s|stdc\+\+)\.so.*")
GIF = bytes.fromhex("47494638396101000100800000 0a141e000000 2c000000000100010000 02024401003b")


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def unpack(archives, folder):
    for archive in archives:
        output_of("tar", "-C", folder, "-xf", archive)
    return folder


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack([ARCHIVE], tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    output_of(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-compile", WHEEL)
    return folder


@pytest.fixture(scope="module", params=["archive", "wheel"])
def prefix(request):
    """The folder that holds bin/ and lib/."""
    if request.param == "archive":
        return request.getfixturevalue("unpacked")
    return next(request.getfixturevalue("environment").glob("lib/*/site-packages/millrace"))


def write_probe(path):
    """A graph that needs every bundled library. Returns what `millrace run` prints of it."""
    graph, pixel = Graph(), np.uint8([[[7, 8, 9]]])
    graph.op("DecodePng", run_op("EncodePng", pixel), name="png")
    graph.op("DecodeJpeg", graph.op("EncodeJpeg", np.uint8([[[128]]])), name="jpeg")
    graph.op("DecodeGif", GIF, name="gif")
    graph.op("DecodeCompressed", zlib.compress(b"inflated"), compression_type="ZLIB", name="zlib")
    graph.op("RegexReplace", b"regex", b"g+", b"fl", name="re2")
    graph.op("StringUpper", "straße".encode(), encoding="utf-8", name="case")
    graph.op("UnicodeScript", np.int32([0x416, 0x3042]), name="script")
    shift_jis = "模型".encode("shift_jis")
    graph.op("UnicodeTranscode", shift_jis, input_encoding="Shift_JIS", output_encoding="UTF-8", name="character_set")
    path.write_bytes(graph.graph_def())
    printed = output_of(ROOT / "build/bin/millrace", "run", path)
    assert all(
        text in printed for text in ["[7 8 9]", "[128]", "[10 20 30]", "inflated", "reflex", "STRASSE", "[8 20]"]
    )
    return printed


def test_the_archive_is_small_and_carries_its_licences(unpacked):
    assert ARCHIVE.stat().st_size < 10e6
    licences = " ".join(path.name for path in unpacked.glob("share/licenses/millrace/**/*"))
    for name in "LICENSE", "hwy", "eigen", "farmhash", "re2", "fmt", "png", "jpeg", "gif", "icu", "zlib":
        assert name in licences


def test_c_programs_build_by_pkg_config_and_by_cmake(unpacked, tmp_path):
    run_console("docs/switching.md", tmp_path, MILLRACE=unpacked)


def test_the_wheel_runs_the_demo_model(environment, tmp_path):
    script = f"""if True:
        import millrace, numpy as np
        rows = np.loadtxt("{DIGITS}/held_out.txt")
        scores = millrace.load("{DIGITS}/model")(pixels=rows[:, :64].reshape(-1, 8, 8))["probabilities"]
        print((scores.argmax(1) == rows[:, 64]).sum(), millrace.__file__.startswith("{environment}"))"""
    assert output_of(environment / "bin/python", "-I", "-c", script, cwd=tmp_path) == "345 True\n"
    assert "probabilities" in output_of(environment / "bin/millrace", "show", DIGITS / "model")
    assert sorted(path.name.partition("-")[0] for path in environment.rglob("*.dist-info")) == ["millrace", "numpy"]


def test_it_runs_in_a_root_with_only_the_c_and_cpp_runtimes(prefix, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "true"]).returncode:
        pytest.skip("this machine allows no user namespace")
    for library in re.findall(r"(/\S+) \(0x", output_of("ldd", prefix / "bin/millrace")):
        if RUNTIMES.fullmatch(Path(library).name):
            (tmp_path / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, tmp_path / library[1:])
    shutil.copytree(prefix, tmp_path / "app", symlinks=True)
    expected = write_probe(tmp_path / "probe.pb")
    # Without /proc, the loader must be told where a program's $ORIGIN is.
    inside = "unshare", "--map-root-user", "--root", tmp_path
    variables = os.environ | {"LD_ORIGIN_PATH": "/app/bin"}
    assert output_of(*inside, "/app/bin/millrace", "run", "/probe.pb", env=variables) == expected


def test_no_symbol_is_shared_with_the_hosts_copies_of_the_same_libraries(prefix, tmp_path):
    theirs = [path.name.replace("millrace-", "") for path in prefix.glob("lib/libmillrace-*")]
    expected = write_probe(tmp_path / "probe.pb")
    variables = {"LD_PRELOAD": " ".join(theirs), "LD_BIND_NOW": "1", "LD_DEBUG": "bindings"}
    done = subprocess.run([prefix / "bin/millrace", "run", tmp_path / "probe.pb"], env=variables, capture_output=True)
    assert done.stdout.decode() == expected
    bindings = re.findall(r"binding file (\S+) \S+ to (\S+) \S+ normal symbol `(\w+)'", done.stderr.decode())
    assert any("png" in provider and str(prefix) in provider for _, provider, _ in bindings)
    crossings = {
        symbol
        for user, provider, symbol in bindings
        if (str(prefix) in user) != (str(prefix) in provider) and {Path(user).name, Path(provider).name} & {*theirs}
    }
    # Any C++ library may hold a copy of a template of the standard library.
    assert [symbol for symbol in crossings if not re.match(r"_Z(T[ISV]|Z|GV)?N?K?S[at]", symbol)] == []


@pytest.mark.parametrize("add_on", ADD_ONS, ids=lambda path: path.name)
def test_an_add_on_brings_what_its_module_needs(add_on, tmp_path):
    name = add_on.name.removesuffix(".tar.gz").rpartition("-")[2]
    module = unpack([ARCHIVE, add_on], tmp_path) / f"lib/libmillrace_{name}.so"
    listing = subprocess.run(["ldd", "--function-relocs", module], capture_output=True, text=True, check=True)
    foreign = [soname for soname, path in re.findall(r"(\S+) => (\S+)", listing.stdout) if str(tmp_path) not in path]
    if name == "remote":
        assert all(map(RUNTIMES.fullmatch, foreign))
        client = os.environ | {"MILLRACE_LIBRARY": str(tmp_path / "lib/libtensorflow.so")}
        tests = "tests/python/test_remote_faults.py", "-k", "mutual_tls"
        subprocess.run([sys.executable, "-m", "pytest", "-q", *tests], cwd=ROOT, env=client, check=True)
    if "not found" not in listing.stdout:
        assert "undefined symbol" not in listing.stdout + listing.stderr

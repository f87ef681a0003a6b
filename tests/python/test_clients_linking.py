"""How existing clients include the headers and find the library."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from millrace_testing.library import LIBRARY, ROOT

INCLUDE = ROOT / "include"
HEADERS = sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h"))


def compile_text(source, *flags, language="c"):
    standard = {"c": "-std=c99", "c++": "-std=c++11"}[language]
    command = ["gcc", f"-x{language}", standard, "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{INCLUDE}", "-"]
    subprocess.run([*command, "-xnone", *flags], input=source, text=True, check=True)


def output_with_libraries_in(folder, *command):
    return subprocess.check_output(command, env=os.environ | {"LD_LIBRARY_PATH": str(folder)}, text=True)


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("header", [header for header in HEADERS if str(header) != "millrace/service.h"])
def test_each_header_stands_alone(header, language):
    compile_text(f'#include "{header}"\nextern int something;', "-fsyntax-only", language=language)


def test_the_service_header_stands_alone_in_cpp17():
    compile_text('#include "millrace/service.h"', "-fsyntax-only", "-std=c++17", language="c++")


def test_the_experimental_header_brings_the_eager_one():
    source = '#include "tensorflow/c/c_api_experimental.h"\nvoid Drop(TFE_Op* op) { TFE_DeleteOp(op); }'
    compile_text(source, "-fsyntax-only")


def test_haskell_includes_the_header_under_a_prefix(tmp_path):
    (tmp_path / "third_party").symlink_to(INCLUDE)
    source = '#include "third_party/tensorflow/c/c_api.h"\nTF_Code ok = TSL_OK;'
    compile_text(source, "-fsyntax-only", f"-I{tmp_path}")


def test_dotnet_and_ruby_open_the_library_by_its_short_name():
    script = "import ctypes; print(ctypes.CDLL('libtensorflow.so').TF_DataTypeSize(2))"
    assert output_with_libraries_in(LIBRARY.parent, sys.executable, "-S", "-c", script) == "8\n"


@pytest.mark.parametrize("soname", ["libtensorflow.so.2", "libtensorflow-0123abcd.so.2.5.0"])
def test_a_program_linked_against_another_library_needs_no_relink(soname, tmp_path):
    """The second name is of the kind that a wheel gives to a library that it bundles."""
    other, versions, program = tmp_path / soname, tmp_path / "versions", tmp_path / "program"
    versions.write_text("VERS_1.0 { TF_*; };")
    flags = "-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script,{versions}"
    compile_text('const char* TF_Version(void) { return "other"; }', *flags, "-o", other)
    source = '#include <stdio.h>\n#include "tensorflow/c/c_api.h"\nint main(void) { puts(TF_Version()); }'
    compile_text(source, other, "-o", program)
    assert output_with_libraries_in(tmp_path, program) == "other\n"

    shutil.copy(LIBRARY, other)
    (tmp_path / "libmillrace.so").symlink_to(LIBRARY.with_name("libmillrace.so"))
    assert output_with_libraries_in(tmp_path, program).startswith("2.")


def test_nothing_looks_for_libraries_in_the_working_folder():
    build = ROOT / "build"
    for binary in [*build.glob("lib/*.so"), *build.glob("python/millrace/*.so"), build / "bin/millrace"]:
        listing = subprocess.run(["readelf", "--dynamic", binary], check=True, capture_output=True, text=True).stdout
        [search_path] = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", listing)
        assert all(entry.startswith(("/", "$ORIGIN")) for entry in search_path.split(":")), binary

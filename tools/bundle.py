#!/usr/bin/env python3
"""Makes an installed tree stand alone, by copying into its lib/ the libraries that its binaries need.

A copy can neither clash with a library of the host program nor be taken for one: libz.so.1 becomes
libmillrace-z.so.1, and its symbol inflate becomes millrace_inflate. src/ops/lazy_library.cc knows both rules.
"""

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

# What a process must have only one of, and what has to match the machine's driver or its mpirun.
FROM_THE_HOST = re.compile(
    r"ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|gcc_s|stdc\+\+|mpi\w*|open-\w+"
    r"|cuda\w*|nv[\w-]+|cublas\w*|cudnn\w*|sycl[\w-]*|ur_\w+|OpenCL|tbb|svml|imf|intlc|irng)\.so.*"
)
OWN = re.compile(r"lib(millrace|tensorflow).*")
# Dependencies that leave no library of their own, by a header of each.
COMPILED_IN = ["hwy/highway.h", "protozero/version.hpp", "eigen3/Eigen/Core", "farmhash.h", "CLI/CLI.hpp"]
COMPILED_IN += ["nlohmann/json.hpp"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@cache
def system_libraries() -> dict[str, Path]:
    listing = output_of(shutil.which("ldconfig") or "/sbin/ldconfig", "-p")
    found = re.findall(r"(\S+) \(libc6,(?:x86-64|AArch64)[^)]*\) => (.+)", listing)
    return {soname: Path(path) for soname, path in reversed(found)}


def locate(soname: str) -> Path:
    folders = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    for path in [*(folder / soname for folder in folders), system_libraries().get(soname)]:
        if path and path.exists():
            return path
    sys.exit(f"{soname} is needed, but neither LD_LIBRARY_PATH nor ldconfig has it")


def linked_by(binary: Path) -> list[str]:
    return output_of("patchelf", "--print-needed", binary).split()


def opened_by(binary: Path) -> list[str]:
    """Our own binaries spell out the soname of each library that they open on first use."""
    return [name.decode() for name in re.findall(rb"lib[a-z]\w*\.so\.\d+(?=\0)", binary.read_bytes())]


def libraries_for(binaries: list[Path]) -> dict[str, Path]:
    waiting = [soname for binary in binaries for soname in linked_by(binary) + opened_by(binary)]
    found: dict[str, Path] = {}
    for soname in waiting:
        if not (soname in found or FROM_THE_HOST.fullmatch(soname) or OWN.fullmatch(soname)):
            found[soname] = locate(soname)
            waiting += linked_by(found[soname])
    return found


def exports_of(libraries: Iterable[Path]) -> set[str]:
    listing = "".join(output_of("nm", "--dynamic", "--defined-only", "--portability", each) for each in libraries)
    # The kind A is the name of a version.
    return {name for name, kind in re.findall(r"^([^@\s]+)\S* (\S)", listing, re.MULTILINE) if kind != "A"}


def private_name(soname: str) -> str:
    return "libmillrace-" + soname.removeprefix("lib")


def copy_icu_converters(original: Path, copy: Path) -> None:
    """Of ICU's 30 MB of data the ops read only the character sets; cases and scripts are in its code."""
    [symbol] = [name for name in exports_of([original]) if name.endswith("_dat")]
    with tempfile.TemporaryDirectory() as folder:
        data, unwanted = Path(folder, symbol.replace("_dat", "l.dat")), Path(folder, "unwanted.txt")
        output_of("objcopy", "--output-target=binary", "--only-section=.rodata", original, data)
        icupkg = shutil.which("icupkg") or "/usr/sbin/icupkg"
        items = output_of(icupkg, "--list", data).split()
        unwanted.write_text("\n".join(item for item in items if not item.endswith((".cnv", "cnvalias.icu"))))
        output_of(icupkg, "--remove", unwanted, data)
        source = data.with_suffix(".s")
        source.write_text(f'.section .rodata\n.balign 16\n.globl {symbol}\n{symbol}: .incbin "{data}"\n')
        output_of("cc", "-shared", "-nostdlib", "-s", "-Wl,-z,noexecstack", source, "-o", copy)


def relink(binary: Path, libraries: dict[str, Path], renames: Path, lib: Path) -> None:
    # In one call, since each makes the file longer by a copy of its table of names.
    changes: list[str | Path] = ["--rename-dynamic-symbols", renames]
    for soname in sorted(libraries.keys() & linked_by(binary)):
        changes += ["--replace-needed", soname, private_name(soname)]
    if binary.name.startswith(private_name("")):
        changes += ["--set-soname", binary.name]
    # Unlike DT_RUNPATH, DT_RPATH comes before LD_LIBRARY_PATH, which may lead to another version of Millrace.
    # A module finds Millrace loaded already, and leaves that variable to choose the vendor's libraries.
    if not binary.name.startswith("libmillrace_"):
        changes += ["--force-rpath", "--set-rpath", Path("$ORIGIN", os.path.relpath(lib, binary.parent))]
    output_of("patchelf", *changes, binary)


def copy_debian_licence(file: Path, folder: Path) -> None:
    # With /lib merged into /usr, dpkg knows a file under only one of its two paths.
    pattern = "*" + str(file.resolve()).removeprefix("/usr")
    query = ["dpkg-query", "--search", pattern]
    owner = subprocess.run(query, capture_output=True, text=True).stdout if shutil.which(query[0]) else ""
    if not owner:
        print(f"No Debian package owns {file}: add its licence before you pass this on.", file=sys.stderr)
        return
    package = owner.partition(":")[0]
    text = Path("/usr/share/doc", package, "copyright").read_bytes()
    (folder / package).write_bytes(text)
    for common in Path("/usr/share/common-licenses").iterdir():
        if re.search(re.escape(bytes(common)) + rb"(?![-\w]|\.\d)", text):
            shutil.copy(common, folder)


def copy_licences(prefix: Path, libraries: Iterable[Path]) -> None:
    folder = prefix / "share/licenses/millrace/bundled"
    folder.mkdir(parents=True, exist_ok=True)
    headers = [Path("/usr/include", header) for header in COMPILED_IN] if any(prefix.glob("bin/*")) else []
    for file in [*libraries, *headers]:
        copy_debian_licence(file, folder)
    if any(prefix.glob("_native*.so")):
        notices = {"LICENSE": "nanobind", "robin_map.h": "robin-map"}
        for shipped in importlib.metadata.files("nanobind") or []:
            if shipped.name in notices:
                (folder / notices[shipped.name]).write_text(shipped.read_text().partition("*/")[0])


def is_binary(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def bundle(prefix: Path) -> None:
    lib = prefix / "lib"
    binaries = sorted(filter(is_binary, prefix.rglob("*")))
    libraries = libraries_for(binaries)
    for soname, original in libraries.items():
        copy = lib / private_name(soname)
        (copy_icu_converters if soname.startswith("libicudata") else shutil.copyfile)(original, copy)
        binaries.append(copy)
    # A C++ library may repeat a template that libstdc++ exports, and those who use that must still find it there.
    symbols = exports_of(libraries.values()) - exports_of(map(locate, ["libstdc++.so.6", "libc.so.6", "libm.so.6"]))
    with tempfile.NamedTemporaryFile("w") as renames:
        print(*(f"{symbol} millrace_{symbol}" for symbol in sorted(symbols)), sep="\n", file=renames, flush=True)
        for binary in binaries:
            relink(binary, libraries, Path(renames.name), lib)
    copy_licences(prefix, libraries.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the folder that holds lib/")
    bundle(parser.parse_args().prefix)

# ./dev package: writes into dist/ the archive, an add-on archive for each module that is built, and the wheel.
# Sourced by ./dev.

# archive NAME COMPONENT...
archive() {
  local stage=build/package/$1 component
  rm -rf "$stage"
  for component in "${@:2}"; do cmake --install build --prefix "$stage" --strip --component "$component" >/dev/null; done
  python tools/bundle.py "$stage"
  # With no folder on top, as in TensorFlow's archive, so that it unpacks straight into a prefix.
  (cd "$stage" && tar --create --gzip --sort=name --owner=0 --group=0 -- *) >"dist/$1.tar.gz"
  rm -r "$stage"
}

wheel() {
  local tag
  # The oldest glibc that it is sure to run on is this machine's.
  tag=$(python -c 'import platform, sys
minor, glibc = sys.version_info.minor, platform.libc_ver()[1].replace(".", "_")
print("cp312-abi3" if minor >= 12 else f"cp3{minor}-cp3{minor}", f"manylinux_{glibc}_{platform.machine()}", sep="-")')
  # By any other name than build/ uses, the compiler would miss the cache.
  CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) \
    pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist --config-settings wheel.tags="$tag" .
}

install_python_packages
build
export PATH=$PWD/$VENV/bin:$PATH
name=$(build/bin/millrace --version | tr ' ' -)-linux-$(uname -m)
rm -rf dist && mkdir dist

archive "$name" core tensorflow
for module in $(<build/package/modules); do archive "$name-$module" "$module"; done
wheel
du --apparent-size --si dist/*

# Sourced by ./dev build sycl. Builds build/lib/libmillrace_sycl.so with the DPC++ in MILLRACE_SYCL_ROOT, or else
# with conda-forge's, which takes 3.4 GB. Later builds and tests include the module.

SYCL_PACKAGES=("dpcpp_linux-64=2025.3" "intel-opencl-rt=2025.3")
# conda-forge's TBB needs a newer libstdc++ than a host program may have loaded. Intel's own build does not.
TBB_WHEEL="tbb==2022.3.*"

sycl_root=${MILLRACE_SYCL_ROOT:-$PWD/build/sycl}
if [[ -z ${MILLRACE_SYCL_ROOT:-} && ! -x $sycl_root/bin/icpx ]]; then
  if ! command -v micromamba >/dev/null; then
    cat >&2 <<'MESSAGE'
./dev build sycl installs DPC++ with micromamba, which is not on the PATH. Either
  - install it, as https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html says, or
  - set MILLRACE_SYCL_ROOT to a conda environment that has dpcpp_linux-64 and intel-opencl-rt.
MESSAGE
    exit 1
  fi
  echo "Installing ${SYCL_PACKAGES[*]} in $sycl_root"
  micromamba create --yes --quiet --prefix "$sycl_root" --override-channels --channel conda-forge "${SYCL_PACKAGES[@]}"
fi

tbb=$PWD/build/sycl-tbb
if [[ ! -f $tbb/lib/libtbb.so.12 ]]; then
  install_python_packages
  $VENV/bin/pip install --quiet --no-deps --ignore-installed --prefix "$tbb" "$TBB_WHEEL"
fi

build millrace
cmake -S . -B build -DMILLRACE_SYCL=ON -DMILLRACE_SYCL_ROOT="$(realpath "$sycl_root")" -DMILLRACE_SYCL_TBB="$tbb/lib" \
  --log-level=NOTICE >/dev/null
build "${@:3}"

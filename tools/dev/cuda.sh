# Sourced by ./dev build cuda. Builds build/lib/libmillrace_cuda.so with an installed toolkit, or else with
# NVIDIA's wheels. Later builds and tests include the module.

CUDA_WHEELS=("cuda-toolkit[cudart,crt,cccl,nvrtc,cublas]==13.0.*" "nvidia-cudnn-cu13==9.*")

cuda_roots() {
  local root wheels=$PWD/build/nvidia-wheels
  for root in "${CUDA_HOME:-}" /usr/local/cuda; do
    if [[ -n $root && -f $root/include/nvrtc.h ]]; then
      echo "$root"
      return
    fi
  done
  if [[ ! -f $wheels/installed ]]; then
    install_python_packages >&2
    $VENV/bin/pip install --quiet --upgrade --target "$wheels" "${CUDA_WHEELS[@]}" >&2 || return
    touch "$wheels/installed"
  fi
  echo "$wheels/nvidia/cu13;$wheels/nvidia/cudnn"
}

build millrace
roots=$(cuda_roots)
cmake -S . -B build -DMILLRACE_CUDA=ON -DMILLRACE_CUDA_ROOTS="$roots" --log-level=NOTICE >/dev/null
build "${@:3}"

# Sourced by ./dev test sanitize [PART]; docs/testing.md describes the parts.

CONFORMANCE=${CONFORMANCE:-../shared/conformance}
SMALL_BUILD=(-G Ninja -DCMAKE_BUILD_TYPE=Sanitize -DMILLRACE_{MPI,PYTHON}=OFF --log-level=WARNING)
# These compile or start programs of their own, which would lack the sanitizer's runtime.
OWN_PROGRAMS='not (linking or compiles_links)'
# The tests of a cluster's faults depend on timing.
PYTEST=(-m pytest -q --capture=sys --ignore-glob='*/test_'{package,manual,remote_faults}'*')
# The runtimes crash where Linux spreads mappings widely. A container may forbid turning that off.
FIXED_LAYOUT=(setarch -R)
"${FIXED_LAYOUT[@]}" true 2>/dev/null || FIXED_LAYOUT=()

# One build serves the tests and the fuzzers. The runtime is a shared library, so that Python can preload it.
build_with_address_checks() {
  install_debian_packages "${BUILD_PACKAGES[@]}" clang lld llvm libclang-rt-dev
  local flags=(-O1 -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS
    -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize=vptr,function,object-size
    -fsanitize-ignorelist="$PWD/tools/dev/sanitize_ignore.txt")
  [[ -f build-sanitize/build.ninja ]] ||
    CC=clang CXX=clang++ LDFLAGS="-fuse-ld=lld -shared-libasan -Wl,-rpath,$(clang++ --print-runtime-dir)" \
      cmake -S . -B build-sanitize "${SMALL_BUILD[@]}" -DCMAKE_CXX_FLAGS="${flags[*]}" \
      -DCMAKE_C_FLAGS=-fsanitize=address
  ninja -C build-sanitize -j "$(nproc)" "$@"
}

# sanitized_python FOLDER RUNTIME ARGUMENTS. libstdc++ comes early, or the runtime cannot intercept a throw.
sanitized_python() {
  LD_PRELOAD="$2 libstdc++.so.6" MILLRACE_SANITIZED=$1 \
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 "${FIXED_LAYOUT[@]}" $VENV/bin/python "${@:3}"
}

check_addresses() {
  build_with_address_checks all tests
  "${FIXED_LAYOUT[@]}" ctest --test-dir build-sanitize --output-on-failure
  local python=(sanitized_python build-sanitize "$(clang++ --print-runtime-dir)/libclang_rt.asan-$(uname -m).so")
  "${python[@]}" "${PYTEST[@]}" -k "$OWN_PROGRAMS" tests/python tests/differential
  [[ -d $CONFORMANCE ]] || return 0
  tools/right_cases.sh $CONFORMANCE/ops.jsonl.xz >build-sanitize/ops.jsonl.xz
  local library=build-sanitize/lib/libtensorflow.so
  "${python[@]}" $CONFORMANCE/check_ops.py $library --cases build-sanitize/ops.jsonl.xz
  "${python[@]}" $CONFORMANCE/check_models.py $library
  "${python[@]}" $CONFORMANCE/check_behaviour.py $library tensors graphs eager debug
}

# ThreadSanitizer allows no new thread after a fork.
check_threads() {
  install_debian_packages "${BUILD_PACKAGES[@]}"
  [[ -f build-threads/build.ninja ]] ||
    cmake -S . -B build-threads "${SMALL_BUILD[@]}" -DMILLRACE_REMOTE=OFF -DCMAKE_CXX_FLAGS="-O0 -g1 -fsanitize=thread"
  ninja -C build-threads -j "$(nproc)" tensorflow test_{base,cpu,service}
  "${FIXED_LAYOUT[@]}" build-threads/bin/test_base --gtest_brief=1 --gtest_filter='Workers.*-*Fork*'
  "${FIXED_LAYOUT[@]}" build-threads/bin/test_cpu --gtest_brief=1 --gtest_filter='SideBySide.*:*Thread*'
  "${FIXED_LAYOUT[@]}" build-threads/bin/test_service --gtest_brief=1
  sanitized_python build-threads "$(c++ -print-file-name=libtsan.so)" "${PYTEST[@]}" \
    -k "(thread or concurrent or async or closing) and not fork and $OWN_PROGRAMS" tests/python
}

# fuzz [SECONDS [TARGET...]]. Each target keeps its corpus and its findings in a folder that it cannot leave.
fuzz() {
  build all
  build_with_address_checks fuzz
  local seconds=${1:-900} targets=("${@:2}") scratch=$PWD/build-sanitize/scratch target
  $VENV/bin/python fuzz/make_seeds.py "$scratch"
  ((${#targets[@]})) || mapfile -t targets < <(ls "$scratch")
  for target in "${targets[@]}"; do
    (cd "$scratch/$target" && time ../../bin/fuzz --target="$target" -max_total_time="$seconds" -max_len=131072 \
      -close_fd_mask=3 -detect_leaks=0 -entropic=0 -verbosity=0 -print_funcs=0 -print_final_stats=1 corpus)
  done
}

install_python_packages
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1
case "${1:-all}" in
  address) check_addresses ;;
  thread) check_threads ;;
  fuzz) fuzz "${@:2}" ;;
  all)
    check_addresses
    check_threads
    ;;
  *) echo "usage: ./dev test sanitize [address | thread | fuzz [SECONDS [TARGET...]]]" >&2 && exit 2 ;;
esac

# ./dev test aarch64 [TEST...]: cross-compiles into build-aarch64, and runs the kernel tests and the demo
# under qemu-user. Sourced by ./dev.

ARM_BUILD=build-aarch64
ARM_SYSROOT=$PWD/$ARM_BUILD/sysroot
set -f # The stars are for dpkg.
ARM_PACKAGES=(libhwy-dev libprotozero-dev libcli11-dev nlohmann-json3-dev libeigen3-dev libgtest-dev libgmock-dev
  libfmt-dev libfmt[0-9]* libre2-dev libre2-[0-9]* libfarmhash-dev libsnappy-dev libsnappy1v5 libpng-dev libpng16-16*
  libjpeg62-turbo-dev libjpeg62-turbo libgif-dev libgif7 libicu-dev libicu[0-9]* zlib1g-dev zlib1g)
set +f

# With package lists of its own, apt needs no root and leaves the machine's packages alone.
make_arm_sysroot() {
  local state=$PWD/$ARM_BUILD/apt package
  mkdir -p "$state"/{lists/partial,debs} "$ARM_SYSROOT"
  touch "$state/status"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state")
  "${apt[@]}" update
  # The names of the runtime packages hold versions, so take those that this machine has.
  (cd "$state/debs" && "${apt[@]}" download $(installed_names "${ARM_PACKAGES[@]}"))
  for package in "$state"/debs/*.deb; do dpkg-deb --extract "$package" "$ARM_SYSROOT"; done
  rm -r "$state"
  touch "$ARM_SYSROOT/complete"
}

installed_names() { dpkg-query -W -f='${db:Status-Status} ${Package}\n' "$@" | awk '$1 == "installed" { print $2 }' | sort -u; }

install_debian_packages "${BUILD_PACKAGES[@]}" libgmock-dev g++-aarch64-linux-gnu qemu-user
[[ -f $ARM_SYSROOT/complete ]] || make_arm_sysroot
[[ -f $ARM_BUILD/build.ninja ]] || cmake -S . -B $ARM_BUILD -G Ninja --toolchain cmake/aarch64.cmake --log-level=WARNING \
  -DMILLRACE_SYSROOT="$ARM_SYSROOT" -DMILLRACE_MPI=OFF -DMILLRACE_REMOTE=OFF -DCMAKE_CXX_COMPILER_LAUNCHER=ccache

(($#)) || set -- cpu cpu_linear
ninja -C $ARM_BUILD -j "${JOBS:-$(nproc)}" all "${@/#/test_}"
ctest --test-dir $ARM_BUILD --output-on-failure --tests-regex "^($(IFS='|' && echo "$*")|demo)\$"

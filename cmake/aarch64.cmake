# Cross-compiles for 64-bit Arm Linux with Debian's compiler, and runs the results under qemu-user.
# MILLRACE_SYSROOT is a folder of unpacked arm64 packages, which `./dev test aarch64` makes.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MILLRACE_SYSROOT)
set(libraries ${MILLRACE_SYSROOT}/usr/lib/aarch64-linux-gnu)
set(CMAKE_FIND_ROOT_PATH ${MILLRACE_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${MILLRACE_SYSROOT})
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES
  ${MILLRACE_SYSROOT}/usr/include ${MILLRACE_SYSROOT}/usr/include/aarch64-linux-gnu)
# GCC's notes on how the calling convention changed in 2020 concern nobody here.
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu
  -E LD_LIBRARY_PATH=${libraries}:${MILLRACE_SYSROOT}/lib/aarch64-linux-gnu)

# Highway's headers only. Its shared library calibrates a timer when it is loaded, which adds 4.6 ms to every
# start, and target.h does the dispatch that the library would.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
add_library(millrace_highway INTERFACE)
target_include_directories(millrace_highway SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})
target_compile_definitions(millrace_highway INTERFACE HWY_IS_DEBUG_BUILD=0 HWY_DISABLE_PCLMUL_AES)
# The portable target is then the scalar one with every compiler. The emulated vectors lose infinities and the sign of zero.
target_compile_definitions(millrace_highway INTERFACE HWY_BROKEN_EMU128=1)

# Each target is one more copy of every kernel, so only those that target.h names are compiled.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(millrace_highway INTERFACE "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_SCALAR)")
else()
  # The second is Highway's only switch for its target pragma on Arm. Under that, GCC cannot make the implicit
  # constructor of a struct that holds vectors.
  target_compile_definitions(millrace_highway INTERFACE HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()

millrace_layer(cpu FAST LIBRARIES millrace_highway)
# The compiler's own vectoriser only does harm in these: it moves addresses into vector registers, and GCC 12 reads
# one step past the end of a strided walk over complex numbers.
file(GLOB linear_kernels CONFIGURE_DEPENDS linear/*_kernels.cc)
set_source_files_properties(${linear_kernels} PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

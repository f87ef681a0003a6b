# Highway's headers only. Its shared library calibrates a timer when it is loaded, which adds 4.6 ms to every
# start, and target.h does the dispatch that the library would.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
add_library(millrace_highway INTERFACE)
target_include_directories(millrace_highway SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})
target_compile_definitions(millrace_highway INTERFACE HWY_IS_DEBUG_BUILD=0 HWY_DISABLE_PCLMUL_AES)

# Each target is one more copy of every kernel, so only those that target.h names are compiled.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(millrace_highway INTERFACE "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_EMU128|HWY_SCALAR)")
else()
  target_compile_definitions(millrace_highway INTERFACE HWY_COMPILE_ONLY_STATIC)
endif()

millrace_layer(cpu FAST LIBRARIES millrace_highway)
# GCC 12 vectorises a strided walk over complex numbers so that it reads one step past the end.
set_source_files_properties(linear/plain_product_kernels.cc PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

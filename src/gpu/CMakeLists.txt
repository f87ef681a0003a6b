# What both modules and their tests link. It is never part of libmillrace.so.
option(MILLRACE_CUDA "Build the CUDA module" OFF)
option(MILLRACE_SYCL "Build the SYCL module" OFF)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(FILTER sources EXCLUDE REGEX "^(cuda|sycl)/")
add_library(millrace_gpu OBJECT EXCLUDE_FROM_ALL ${sources})
millrace_compile(millrace_gpu SMALL)

if(MILLRACE_CUDA)
  add_subdirectory(cuda)
endif()
if(MILLRACE_SYCL)
  add_subdirectory(sycl)
endif()

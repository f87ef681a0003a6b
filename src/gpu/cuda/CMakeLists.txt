# Only NVIDIA's headers are needed to build. Its libraries are opened at run time, and none is linked.
set(MILLRACE_CUDA_ROOTS "$ENV{CUDA_HOME};/usr/local/cuda" CACHE STRING "Folders that hold include/ and lib/")
find_path(MILLRACE_CUDA_INCLUDE nvrtc.h HINTS ${MILLRACE_CUDA_ROOTS} PATH_SUFFIXES include REQUIRED)
find_path(MILLRACE_CUDNN_INCLUDE cudnn.h HINTS ${MILLRACE_CUDA_ROOTS} PATH_SUFFIXES include)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${MILLRACE_CUDA_INCLUDE} ${MILLRACE_CUDA_INCLUDE}/cccl)
if(MILLRACE_CUDNN_INCLUDE)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${MILLRACE_CUDNN_INCLUDE})
else()
  message(NOTICE "cudnn.h was not found, so cuBLAS will do all large convolutions")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/module.cc$")
add_library(millrace_cuda_driver OBJECT ${sources})
millrace_compile(millrace_cuda_driver SMALL)
target_link_libraries(millrace_cuda_driver PRIVATE cuda_headers)
millrace_module(cuda SOURCES module.cc LIBRARIES millrace_cuda_driver millrace_gpu ${CMAKE_DL_LIBS})

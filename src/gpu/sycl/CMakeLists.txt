# DPC++ compiles the one file that includes SYCL's headers, against the system's C++ library like all the rest.
set(MILLRACE_SYCL_ROOT "" CACHE PATH "A prefix with DPC++ and Intel's OpenCL runtime for CPUs")
set(MILLRACE_SYCL_TBB "" CACHE PATH "A folder with a libtbb.so.12 for that runtime, if its own will not load")

set(compiler ${MILLRACE_SYCL_ROOT}/bin/icpx)
if(NOT EXISTS ${compiler})
  message(FATAL_ERROR "There is no ${compiler}. Set MILLRACE_SYCL_ROOT, or run ./dev build sycl.")
endif()
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH toolchain)
cmake_path(GET toolchain PARENT_PATH toolchain)

set(object ${CMAKE_CURRENT_BINARY_DIR}/sycl_driver.o)
add_custom_command(OUTPUT ${object}
  COMMAND ${compiler} --no-default-config --gcc-toolchain=${toolchain} -std=c++20 -O1 -fPIC -fvisibility=hidden
          -fp-model=precise -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers -Wno-deprecated-declarations
          -DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING -I${PROJECT_SOURCE_DIR}/src -isystem ${MILLRACE_SYCL_ROOT}/include
          -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/sycl_driver.cc -o ${object}
  DEPENDS sycl_driver.cc
  DEPFILE ${object}.d
  VERBATIM)

set(lib ${MILLRACE_SYCL_ROOT}/lib)
millrace_module(sycl SOURCES ${object} LIBRARIES millrace_gpu ${lib}/libsycl.so ${lib}/libOpenCL.so ${lib}/libirc.a)
set_target_properties(millrace_sycl PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH ${lib})
target_link_options(millrace_sycl PRIVATE LINKER:--allow-shlib-undefined)
if(MILLRACE_SYCL_TBB)
  # Nothing here calls it, but the OpenCL runtime then finds it already loaded.
  target_link_options(millrace_sycl PRIVATE
    LINKER:-rpath,${MILLRACE_SYCL_TBB},--push-state,--no-as-needed,${MILLRACE_SYCL_TBB}/libtbb.so.12,--pop-state)
endif()

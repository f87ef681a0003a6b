# Each folder with *_test.cc files is one program, test_<folder>. tests/support is shared by all of them.
find_package(GTest REQUIRED)

add_library(test_options INTERFACE)
target_include_directories(test_options INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_options INTERFACE millrace_options GTest::gtest)
# The programs can share the precompiled header of test_support only if they share its -fPIC.
target_compile_options(test_options INTERFACE -O0 -fPIC)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC EXCLUDE_FROM_ALL ${support} ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(test_support PUBLIC test_options)
target_precompile_headers(test_support PRIVATE ${MILLRACE_PRECOMPILED} <random> <gtest/gtest.h>)

add_custom_target(tests)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources AND NOT folder STREQUAL "support")
    add_executable(test_${folder} EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(test_${folder} PRIVATE test_support millrace GTest::gtest_main)
    if(folder MATCHES "^(gpu|cuda)")
      target_link_libraries(test_${folder} PRIVATE millrace_gpu)
    endif()
    target_precompile_headers(test_${folder} REUSE_FROM test_support)
    add_test(NAME ${folder} COMMAND test_${folder} --gtest_brief=1)
    add_dependencies(tests test_${folder})
  endif()
endforeach()

set_property(SOURCE service/signature_test.cc PROPERTY COMPILE_DEFINITIONS MILLRACE_ROOT="${PROJECT_SOURCE_DIR}")

# What the service's threads share, under ThreadSanitizer. It is built from these few sources because the whole
# library would take many minutes.
set(threaded
  base/buffer base/dims base/dtype base/error base/huge_pages base/memory_limit base/tensor base/threads base/tstring
  service/allocation_tracker service/rendezvous service/replica_group service/work_queue)
list(TRANSFORM threaded REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1.cc")
add_executable(tsan_handles EXCLUDE_FROM_ALL service/threads_test.cc ${threaded})
target_link_libraries(tsan_handles PRIVATE test_options GTest::gtest_main)
target_compile_options(tsan_handles PRIVATE -fsanitize=thread -g1)
target_link_options(tsan_handles PRIVATE -fsanitize=thread)

# tests/python/test_mpi.py runs this under mpirun.
if(TARGET millrace_mpi)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET REQUIRED COMPONENTS CXX)
  add_executable(mpi_scenarios EXCLUDE_FROM_ALL service/mpi/scenarios.cc)
  target_link_libraries(mpi_scenarios PRIVATE test_options millrace MPI::MPI_CXX GTest::gtest_main)
  add_dependencies(mpi_scenarios millrace_mpi)
  add_dependencies(tests mpi_scenarios)
endif()

if(TARGET millrace_cuda)
  add_subdirectory(cuda)
endif()

cmake_minimum_required(VERSION 3.22)
project(Millrace VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(MILLRACE_TESTS "Define the test programs" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

include(cmake/layers.cmake)

# From the bottom up: a layer includes only those before it.
foreach(layer base proto ir passes hlo cpu devices checkpoint ops graph runtime debug gradients eager loader
              service)
  add_subdirectory(src/${layer})
endforeach()
millrace_link_core()

# Optional, and opened on first use; see base/module.h.
foreach(module gpu remote mpi)
  add_subdirectory(src/${module})
endforeach()

add_subdirectory(src/capi)
add_subdirectory(src/cli)
add_subdirectory(examples)

if(MILLRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

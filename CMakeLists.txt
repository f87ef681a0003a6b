cmake_minimum_required(VERSION 3.22)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(Millrace VERSION ${version} LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(MILLRACE_TESTS "Define the test programs" ON)
option(MILLRACE_PYTHON "Build the Python package, if NumPy and nanobind are found" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

enable_testing()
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

include(cmake/install.cmake)
if(MILLRACE_PYTHON)
  add_subdirectory(python)
endif()

if(MILLRACE_TESTS)
  find_package(GTest QUIET)
  if(GTest_FOUND)
    add_subdirectory(tests)
    add_subdirectory(fuzz)
  else()
    message(NOTICE "The C++ tests are off: GoogleTest was not found.")
  endif()
  add_subdirectory(bench)
endif()

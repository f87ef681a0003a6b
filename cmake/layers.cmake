# A layer is a folder under src/ and an object library. Together the layers make libmillrace.so.

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_library(millrace_options INTERFACE)
target_include_directories(millrace_options INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(millrace_options INTERFACE fmt::fmt Threads::Threads)
# No contraction: a * b + c rounds the same way whether or not two ops were fused.
target_compile_options(millrace_options INTERFACE
  -Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
  -ffp-contract=off -fno-math-errno -fno-semantic-interposition -ffunction-sections -fdata-sections)
target_link_options(millrace_options INTERFACE LINKER:--gc-sections LINKER:--as-needed)

set(MILLRACE_PRECOMPILED
  <algorithm> <array> <atomic> <cmath> <complex> <cstring> <functional> <map> <memory> <mutex> <numeric>
  <optional> <set> <span> <string> <unordered_map> <unordered_set> <variant> <vector> <fmt/core.h>)

# Code that runs once per model is built for size, which also halves its compile time.
set(MILLRACE_FLAGS_FAST "")
set(MILLRACE_FLAGS_SMALL $<$<CONFIG:Release>:-Os>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
foreach(goal FAST SMALL)
  add_library(millrace_pch_${goal} OBJECT ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(millrace_pch_${goal} PRIVATE millrace_options)
  target_compile_options(millrace_pch_${goal} PRIVATE ${MILLRACE_FLAGS_${goal}})
  target_precompile_headers(millrace_pch_${goal} PRIVATE ${MILLRACE_PRECOMPILED})
endforeach()

# Gives a target the project's flags, for the goal FAST or SMALL.
function(millrace_compile target goal)
  target_link_libraries(${target} PRIVATE millrace_options)
  target_compile_options(${target} PRIVATE ${MILLRACE_FLAGS_${goal}})
  target_precompile_headers(${target} REUSE_FROM millrace_pch_${goal})
endfunction()

# millrace_layer(NAME FAST|SMALL [FOLDERS subfolder...] [LIBRARIES library...])
# Takes the .cc files of FOLDERS, or else of the calling folder and all below it.
function(millrace_layer name goal)
  cmake_parse_arguments(PARSE_ARGV 2 layer "" "" "FOLDERS;LIBRARIES")
  if(layer_FOLDERS)
    list(TRANSFORM layer_FOLDERS APPEND "/*.cc")
    file(GLOB sources CONFIGURE_DEPENDS ${layer_FOLDERS})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  endif()
  if(NOT sources)
    return()
  endif()
  # After a precompiled header, GCC takes the intrinsics that only compile when it optimises.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_BUILD_TYPE MATCHES "Rel")
    foreach(source ${sources})
      file(STRINGS ${source} intrinsics REGEX "include.*(hwy/|Eigen/|intrin\\.h)")
      if(intrinsics)
        set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
  endif()
  add_library(millrace_${name} OBJECT ${sources})
  millrace_compile(millrace_${name} ${goal})
  target_link_libraries(millrace_${name} PRIVATE ${layer_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY MILLRACE_LAYERS millrace_${name})
endfunction()

function(millrace_link_core)
  get_property(layers GLOBAL PROPERTY MILLRACE_LAYERS)
  add_library(millrace SHARED)
  target_link_libraries(millrace PRIVATE ${layers} PUBLIC $<BUILD_INTERFACE:millrace_options>)
  # nodelete: pool threads may outlive a dlclose.
  target_link_options(millrace PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/millrace.map LINKER:-Bsymbolic LINKER:-z,nodelete
    LINKER:--no-undefined)
endfunction()

# millrace_module(NAME SOURCES source... [LIBRARIES library...])
# libmillrace_NAME.so, whose target is millrace_NAME. It exports only what is marked MILLRACE_MODULE_EXPORT.
function(millrace_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;LIBRARIES")
  add_library(millrace_${name} MODULE ${module_SOURCES})
  target_link_libraries(millrace_${name} PRIVATE millrace ${module_LIBRARIES})
  target_link_options(millrace_${name} PRIVATE
    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/module.map LINKER:--no-undefined)
  set_property(GLOBAL APPEND PROPERTY MILLRACE_MODULES millrace_${name})
endfunction()

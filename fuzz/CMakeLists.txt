if(NOT TARGET millrace_remote)
  return()
endif()

# The targets are plain functions, so that any build can replay the inputs that once found a fault.
add_library(fuzz_targets STATIC EXCLUDE_FROM_ALL
  targets.cc caller_targets.cc cluster_target.cc scripted_transport.cc supervision.cc
  "$<FILTER:$<TARGET_OBJECTS:millrace_remote>,EXCLUDE,/rpc/(channel|grpc|listener|threads)>")
millrace_compile(fuzz_targets SMALL)
target_link_libraries(fuzz_targets PUBLIC millrace_commands)

add_executable(test_fuzz EXCLUDE_FROM_ALL replay_test.cc)
target_link_libraries(test_fuzz PRIVATE fuzz_targets test_options GTest::gtest_main)
target_compile_definitions(test_fuzz PRIVATE MILLRACE_REGRESSIONS="${CMAKE_CURRENT_SOURCE_DIR}/regressions")
add_test(NAME fuzz COMMAND test_fuzz --gtest_brief=1)
add_dependencies(tests test_fuzz)

# Only in the build that tools/dev/sanitize.sh makes.
if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  # With every check, one file of unrolled vector kernels or of Eigen takes over five minutes to compile.
  file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/src/cpu/*.cc ${PROJECT_SOURCE_DIR}/src/ops/*.cc)
  foreach(source ${sources})
    file(STRINGS ${source} heavy REGEX "include.*(foreach_target|Eigen/)")
    if(heavy)
      set(source_in ${source} DIRECTORY ${PROJECT_SOURCE_DIR}/src/cpu ${PROJECT_SOURCE_DIR}/src/ops)
      set_property(SOURCE ${source_in} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
      set_property(SOURCE ${source_in} APPEND PROPERTY COMPILE_OPTIONS
        -fno-sanitize=undefined,fuzzer-no-link -fno-sanitize-address-use-after-scope
        -fsanitize-address-outline-instrumentation -mllvm -asan-stack=0 -U_GLIBCXX_ASSERTIONS -g0)
    endif()
  endforeach()

  # C callers may pass any number as an enum.
  target_compile_options(tensorflow PRIVATE -fno-sanitize=enum)

  add_executable(fuzz EXCLUDE_FROM_ALL main.cc mutation.cc op_mutation.cc sandbox.cc)
  target_compile_options(fuzz PRIVATE -O0 -fno-sanitize=all)
  # Left to itself, clang would link libstdc++ before ASan, which has to come first.
  target_link_libraries(fuzz PRIVATE fuzz_targets z -fsanitize=fuzzer -nostdlib++ stdc++)
endif()

# C programs that see only the public headers and libtensorflow, as a client's do.
function(millrace_example name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${name} PRIVATE -Wall -Wextra)
  target_link_libraries(${name} PRIVATE tensorflow)
endfunction()

millrace_example(digits_demo digits/demo.c)
millrace_example(run_by_name run_by_name.c)

add_test(NAME demo COMMAND digits_demo ${CMAKE_CURRENT_SOURCE_DIR}/digits)

# The compile service is C++, and is in the core library.
add_executable(data_parallel data_parallel.cc)
set_target_properties(data_parallel PROPERTIES CXX_STANDARD 17)
target_link_libraries(data_parallel PRIVATE millrace)

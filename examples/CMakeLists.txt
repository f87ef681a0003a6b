# C programs that see only the public headers and libtensorflow, as a client's do.
function(millrace_example name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${name} PRIVATE -Wall -Wextra)
  target_link_libraries(${name} PRIVATE tensorflow)
endfunction()

millrace_example(digits_demo digits/demo.c)
millrace_example(run_by_name run_by_name.c)

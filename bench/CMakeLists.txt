# Built on request: ./dev build bench_linear
add_executable(bench_linear EXCLUDE_FROM_ALL linear.cc fma_peak.cc)
target_link_libraries(bench_linear PRIVATE millrace millrace_highway)
target_include_directories(bench_linear PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

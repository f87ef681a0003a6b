# Built on request: ./dev build bench_linear
add_executable(bench_linear EXCLUDE_FROM_ALL linear.cc fma_peak.cc)
target_link_libraries(bench_linear PRIVATE millrace millrace_highway)
target_include_directories(bench_linear PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

# Opens the library that it times by its path, and so links none.
find_package(Threads REQUIRED)
add_executable(bench_timer EXCLUDE_FROM_ALL timer.cc)
target_link_libraries(bench_timer PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(bench_timer PRIVATE ${PROJECT_SOURCE_DIR}/include)

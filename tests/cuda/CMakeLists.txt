# build/mock_cuda, put on LD_LIBRARY_PATH, stands in for a GPU; see mock/machine.h.
set(mock_folder ${PROJECT_BINARY_DIR}/mock_cuda)
find_library(MILLRACE_NVRTC NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12 HINTS ${MILLRACE_CUDA_ROOTS}
             PATH_SUFFIXES lib lib64 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS mock/*.cc)
add_library(mock_cuda MODULE EXCLUDE_FROM_ALL ${sources})
set_target_properties(mock_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${mock_folder})
target_link_libraries(mock_cuda PRIVATE millrace_options cuda_headers ${CMAKE_DL_LIBS})
target_include_directories(mock_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(mock_cuda PRIVATE -O1 -Wno-unused-parameter)
target_compile_definitions(mock_cuda PRIVATE
  REAL_NVRTC="${MILLRACE_NVRTC}" HOST_COMPILER="${CMAKE_CXX_COMPILER}" BUILTINS="${CMAKE_CURRENT_SOURCE_DIR}/mock/builtins.inc")
file(MAKE_DIRECTORY ${mock_folder})
foreach(name libcuda.so.1 libnvrtc.so.13 libcublas.so.13 libcudnn.so.9)
  file(CREATE_LINK libmock_cuda.so ${mock_folder}/${name} SYMBOLIC)
endforeach()

# Run by hand, without the mock, it tests a real GPU.
file(GLOB sources CONFIGURE_DEPENDS driver/*.cc)
add_executable(test_cuda EXCLUDE_FROM_ALL ${sources})
target_link_libraries(test_cuda PRIVATE
  test_support millrace_cuda_driver millrace_gpu millrace cuda_headers GTest::gtest_main ${CMAKE_DL_LIBS})
target_precompile_headers(test_cuda REUSE_FROM test_support)
add_dependencies(test_cuda mock_cuda)
add_dependencies(tests test_cuda)
add_test(NAME cuda COMMAND test_cuda --gtest_brief=1)

# The emitter's tests and the service's run on the mock too.
add_test(NAME cuda_kernels COMMAND ${CMAKE_COMMAND} -E env MILLRACE_TEST_DEVICE=GPU $<TARGET_FILE:test_gpu> --gtest_brief=1)
add_test(NAME cuda_service COMMAND ${CMAKE_COMMAND} -E env MOCK_CUDA_DEVICES=2 $<TARGET_FILE:test_service> --gtest_brief=1 --gtest_filter=*/GPU)
set_tests_properties(cuda cuda_kernels cuda_service PROPERTIES ENVIRONMENT
  "LD_LIBRARY_PATH=${mock_folder};MILLRACE_CACHE_DIR=${mock_folder}/cache")

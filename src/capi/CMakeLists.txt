# The C ABI, under TensorFlow's file names.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tensorflow SHARED ${sources})
millrace_compile(tensorflow FAST)
target_link_libraries(tensorflow PRIVATE millrace)
target_link_options(tensorflow PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic LINKER:--no-undefined)
set_property(TARGET tensorflow PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# Some clients link this one too. It holds nothing, and only brings in the other.
add_library(tensorflow_framework SHARED ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(tensorflow_framework PRIVATE tensorflow)
target_link_options(tensorflow_framework PRIVATE LINKER:--no-as-needed)

set_target_properties(tensorflow tensorflow_framework PROPERTIES SOVERSION 2)

millrace_layer(proto FAST)

# The op schemas go into the library as one string literal.
file(READ op_schemas.txt schemas)
file(CONFIGURE OUTPUT op_schemas.inc CONTENT "R\"schemas(@schemas@)schemas\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS op_schemas.txt)
set_source_files_properties(op_schemas.cc PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED re2)

# The Python package shares its conversions, its debugger and its profiler with the command.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
list(REMOVE_ITEM sources main.cc)
add_library(millrace_commands STATIC ${sources})
millrace_compile(millrace_commands SMALL)
target_link_libraries(millrace_commands PUBLIC millrace PRIVATE nlohmann_json::nlohmann_json ${re2_LINK_LIBRARIES})

add_executable(millrace_cli main.cc)
millrace_compile(millrace_cli SMALL)
target_link_libraries(millrace_cli PRIVATE millrace_commands CLI11::CLI11)
target_compile_options(millrace_cli PRIVATE -fPIC)  # As the precompiled header is.
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")
set_target_properties(millrace_cli PROPERTIES OUTPUT_NAME millrace POSITION_INDEPENDENT_CODE OFF)

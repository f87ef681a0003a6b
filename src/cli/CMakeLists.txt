find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED re2)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(millrace_cli ${sources})
millrace_compile(millrace_cli SMALL)
target_link_libraries(millrace_cli PRIVATE millrace CLI11::CLI11 nlohmann_json::nlohmann_json ${re2_LINK_LIBRARIES})
target_compile_options(millrace_cli PRIVATE -fPIC)  # As the precompiled header is.
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")
set_target_properties(millrace_cli PROPERTIES
  OUTPUT_NAME millrace POSITION_INDEPENDENT_CODE OFF INSTALL_RPATH $ORIGIN/../lib)

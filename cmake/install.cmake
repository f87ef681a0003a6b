# What `cmake --install` lays down. Nothing in it names the prefix, so the tree may be moved.
# The components are core (libmillrace and the command), tensorflow (the C ABI and what builds need), one for
# each module, and python, which only a wheel takes.

# As in TensorFlow's own archive, and never lib64 or a multiarch folder.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries are installed, below the prefix")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

get_property(modules GLOBAL PROPERTY MILLRACE_MODULES)
set_property(TARGET millrace tensorflow tensorflow_framework ${modules} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(millrace_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/../lib")
set_property(TARGET ${modules} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
# CMake would pad the build tree's search paths with empty entries, which stand for the working folder.
set_property(TARGET millrace tensorflow tensorflow_framework millrace_cli ${modules} PROPERTY BUILD_WITH_INSTALL_RPATH ON)

install(TARGETS millrace_cli COMPONENT core)
install(TARGETS millrace EXPORT Millrace COMPONENT core INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS tensorflow tensorflow_framework EXPORT Millrace COMPONENT tensorflow
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE COMPONENT tensorflow)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/licenses/millrace COMPONENT tensorflow)
list(TRANSFORM modules REPLACE "^millrace_" "")
foreach(module ${modules})
  install(TARGETS millrace_${module} DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${module})
endforeach()
# For ./dev package.
list(JOIN modules " " modules)
file(WRITE ${PROJECT_BINARY_DIR}/package/modules "${modules}\n")

# find_package(Millrace) gives Millrace::tensorflow, and Millrace::millrace for the compile service.
set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Millrace)
set_property(TARGET millrace APPEND PROPERTY INTERFACE_COMPILE_FEATURES $<INSTALL_INTERFACE:cxx_std_17>)
install(EXPORT Millrace NAMESPACE Millrace:: FILE MillraceConfig.cmake DESTINATION ${config_folder} COMPONENT tensorflow)
write_basic_package_version_file(package/MillraceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/MillraceConfigVersion.cmake DESTINATION ${config_folder} COMPONENT tensorflow)

# Rust's and Essentia's builds look for tensorflow.pc. The build folder gets one too.
function(millrace_pkg_config file libraries headers)
  file(RELATIVE_PATH to_headers ${libraries} ${headers})
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/tensorflow.pc.in ${file} @ONLY)
endfunction()
millrace_pkg_config(lib/pkgconfig/tensorflow.pc ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${PROJECT_SOURCE_DIR}/include)
millrace_pkg_config(package/tensorflow.pc ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
install(FILES ${PROJECT_BINARY_DIR}/package/tensorflow.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT tensorflow)

# The Python package. A wheel's build installs it; any other lays it out in <build>/python, for PYTHONPATH.

# The environment that ./dev makes, whenever that appears.
file(GLOB made_by_dev CONFIGURE_DEPENDS ${PROJECT_BINARY_DIR}/venv/installed)
if(made_by_dev AND NOT Python_EXECUTABLE)
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/venv/bin/python)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
endif()
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind QUIET CONFIG)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The wheel needs Python's headers (Debian's python3-dev), NumPy and nanobind.")
  endif()
  message(NOTICE "The Python package is off: no Python 3.10 or later with its headers, NumPy and nanobind was found.")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/millrace)
file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_native STABLE_ABI NB_DOMAIN millrace NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_native PRIVATE millrace_commands)
target_include_directories(_native SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
set_source_files_properties(native/module.cc PROPERTIES COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")
target_link_options(_native PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib
  BUILD_WITH_INSTALL_RPATH ON)
add_custom_target(python DEPENDS _native millrace_cli)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py millrace/*.py millrace/*.pyi millrace/py.typed)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${package}/lib SYMBOLIC)
foreach(file ${files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${PROJECT_BINARY_DIR}/python/${file} SYMBOLIC)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION ./${folder} COMPONENT python EXCLUDE_FROM_ALL)
endforeach()

install(TARGETS _native DESTINATION millrace COMPONENT python EXCLUDE_FROM_ALL)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND
  [[${Python_EXECUTABLE}]] [[${PROJECT_SOURCE_DIR}/tools/bundle.py]] \"\${CMAKE_INSTALL_PREFIX}/millrace\")"
  COMPONENT python EXCLUDE_FROM_ALL)

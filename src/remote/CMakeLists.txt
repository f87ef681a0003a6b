# Only gRPC's C core is used, and no protobuf: messages are read and written with proto/wire.h.
option(MILLRACE_REMOTE "Build the remote module where gRPC is found" ON)
if(NOT MILLRACE_REMOTE)
  return()
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(grpc QUIET grpc)
if(NOT grpc_FOUND)
  message(NOTICE "gRPC was not found (Debian: libgrpc-dev), so this build has no remote workers")
  return()
endif()

# Two shared gRPCs of different versions crash a process even if both are opened privately, since their GNU unique
# symbols are merged. The archives give the module a hidden copy, so that a host may have its own.
set(libraries ${grpc_LINK_LIBRARIES})
find_library(GRPC_ARCHIVE libgrpc.a HINTS ${grpc_LIBRARY_DIRS})
find_library(GPR_ARCHIVE libgpr.a HINTS ${grpc_LIBRARY_DIRS})
if(GRPC_ARCHIVE AND GPR_ARCHIVE)
  list(FILTER libraries EXCLUDE REGEX "/lib(grpc|gpr)\\.so$")
  list(PREPEND libraries ${GRPC_ARCHIVE} ${GPR_ARCHIVE})
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
millrace_module(remote SOURCES ${sources} LIBRARIES ${libraries})
millrace_compile(millrace_remote SMALL)
target_include_directories(millrace_remote SYSTEM PRIVATE ${grpc_INCLUDE_DIRS})

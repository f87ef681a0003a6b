# Only gRPC's C core is used, and no protobuf: messages are read and written with proto/wire.h.
option(MILLRACE_REMOTE "Build the remote module where gRPC is found" ON)
if(NOT MILLRACE_REMOTE)
  return()
endif()

find_path(GRPC_INCLUDE_DIR grpc/grpc.h)
find_library(GRPC_LIBRARY grpc)
find_library(GPR_LIBRARY gpr)
if(NOT GRPC_INCLUDE_DIR OR NOT GRPC_LIBRARY OR NOT GPR_LIBRARY)
  message(NOTICE "gRPC was not found (Debian: libgrpc-dev), so this build has no remote workers")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
millrace_module(remote SOURCES ${sources} LIBRARIES ${GRPC_LIBRARY} ${GPR_LIBRARY})
millrace_compile(millrace_remote SMALL)
target_include_directories(millrace_remote SYSTEM PRIVATE ${GRPC_INCLUDE_DIR})

option(MILLRACE_MPI "Build the MPI module where MPI is found" ON)
if(NOT MILLRACE_MPI)
  return()
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(NOTICE "MPI was not found, so service replicas will not span processes")
  return()
endif()

millrace_module(mpi SOURCES world.cc LIBRARIES MPI::MPI_CXX)

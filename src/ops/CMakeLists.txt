find_package(PkgConfig REQUIRED)
pkg_check_modules(re2 REQUIRED re2)
# Each shared library costs about 0.1 ms at every start, and FarmHash's archive can go into a shared one.
find_library(FARMHASH_LIBRARY NAMES libfarmhash.a farmhash REQUIRED)

# Lowerings run once per plan and kernels on every call, so only the kernels are built for speed.
millrace_layer(ops FAST FOLDERS . state LIBRARIES ${CMAKE_DL_LIBS})
millrace_layer(text FAST FOLDERS text LIBRARIES ${FARMHASH_LIBRARY})
millrace_layer(media FAST FOLDERS media)
millrace_layer(lowerings SMALL FOLDERS lowerings)
find_package(Eigen3 REQUIRED NO_MODULE)
millrace_layer(kernels FAST FOLDERS kernels LIBRARIES Eigen3::Eigen ${re2_LINK_LIBRARIES})
millrace_layer(datasets SMALL FOLDERS datasets)

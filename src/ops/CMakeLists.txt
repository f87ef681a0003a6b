# Lowerings run once per plan and kernels on every call, so only the kernels are built for speed.
millrace_layer(ops FAST FOLDERS . state)
millrace_layer(lowerings SMALL FOLDERS lowerings)
find_package(Eigen3 REQUIRED NO_MODULE)
millrace_layer(kernels FAST FOLDERS kernels LIBRARIES Eigen3::Eigen)

# Lowerings run once per plan and kernels on every call, so only the kernels are built for speed.
millrace_layer(ops FAST FOLDERS . state)
millrace_layer(lowerings SMALL FOLDERS lowerings)
millrace_layer(kernels FAST FOLDERS kernels)

millrace_layer(runtime FAST)

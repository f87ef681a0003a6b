millrace_layer(base FAST)

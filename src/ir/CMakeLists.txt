millrace_layer(ir FAST)

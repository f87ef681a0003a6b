millrace_layer(proto FAST)

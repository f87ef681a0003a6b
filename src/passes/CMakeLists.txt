millrace_layer(passes FAST)

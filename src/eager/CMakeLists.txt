millrace_layer(eager FAST)

millrace_layer(checkpoint FAST)

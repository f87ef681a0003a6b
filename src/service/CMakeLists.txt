millrace_layer(service SMALL)

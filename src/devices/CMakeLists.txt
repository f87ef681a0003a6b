millrace_layer(devices SMALL)

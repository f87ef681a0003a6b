millrace_layer(hlo SMALL)

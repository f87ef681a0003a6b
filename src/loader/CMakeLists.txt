millrace_layer(loader SMALL)

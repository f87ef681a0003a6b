millrace_layer(debug SMALL)

millrace_layer(graph SMALL)

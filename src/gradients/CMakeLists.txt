millrace_layer(gradients SMALL)

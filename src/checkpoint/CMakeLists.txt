find_library(SNAPPY_LIBRARY snappy REQUIRED)
millrace_layer(checkpoint FAST LIBRARIES ${SNAPPY_LIBRARY})

millrace_layer(base FAST LIBRARIES ${CMAKE_DL_LIBS})

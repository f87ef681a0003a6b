millrace_layer(base FAST LIBRARIES ${CMAKE_DL_LIBS})
target_link_options(millrace_base INTERFACE LINKER:--wrap=_Znwm)  # See limited_new.cc.

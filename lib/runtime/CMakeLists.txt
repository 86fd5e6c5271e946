opfit_layer(runtime USES opfit::memory)

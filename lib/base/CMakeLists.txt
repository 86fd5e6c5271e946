opfit_layer(base PRIVATE opfit::xxhash)

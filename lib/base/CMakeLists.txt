opfit_layer(base)

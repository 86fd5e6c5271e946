opfit_layer(target USES opfit::rewrite)

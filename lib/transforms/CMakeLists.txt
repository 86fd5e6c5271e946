opfit_layer(transforms USES opfit::rewrite)

opfit_layer(rewrite USES opfit::runtime)

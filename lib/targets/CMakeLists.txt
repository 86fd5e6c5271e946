opfit_layer(targets USES opfit::transforms)

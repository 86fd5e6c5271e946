opfit_layer(runtime USES opfit::ops)

opfit_layer(memory USES opfit::ops)

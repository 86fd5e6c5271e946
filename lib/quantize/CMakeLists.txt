opfit_layer(quantize USES opfit::targets)

opfit_layer(ops USES opfit::ir opfit::kernels)

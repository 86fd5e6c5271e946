opfit_layer(driver USES opfit::report)

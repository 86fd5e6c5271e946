opfit_layer(evaluate USES opfit::format opfit::runtime)

opfit_layer(import USES opfit::transforms opfit::format)

opfit_layer(pipeline USES opfit::format opfit::rewrite)

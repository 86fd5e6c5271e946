opfit_layer(ir USES opfit::base opfit::schema)

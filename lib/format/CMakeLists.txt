opfit_layer(format USES opfit::ir PRIVATE PkgConfig::libzip opfit::protozero)

opfit_layer(format USES opfit::ir PRIVATE PkgConfig::libzip PkgConfig::images opfit::protozero)

opfit_layer(format USES opfit::ops PRIVATE PkgConfig::libzip PkgConfig::images opfit::protozero)

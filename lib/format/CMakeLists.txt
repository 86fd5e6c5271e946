opfit_layer(format USES opfit::ops PRIVATE PkgConfig::minizip PkgConfig::images opfit::protozero)

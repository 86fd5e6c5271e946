opfit_layer(format USES opfit::ops PRIVATE PkgConfig::zlib PkgConfig::images opfit::protozero)

opfit_layer(report USES opfit::evaluate opfit::targets PRIVATE nlohmann_json::nlohmann_json fmt::fmt)

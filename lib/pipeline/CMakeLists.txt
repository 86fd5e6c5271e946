opfit_layer(pipeline USES opfit::format opfit::target PRIVATE nlohmann_json::nlohmann_json)

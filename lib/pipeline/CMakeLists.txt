opfit_layer(pipeline USES opfit::format opfit::rewrite PRIVATE nlohmann_json::nlohmann_json)

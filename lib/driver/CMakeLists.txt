opfit_layer(driver USES opfit::report opfit::quantize opfit::import PRIVATE nlohmann_json::nlohmann_json)
# For the public options type alone.
target_include_directories(opfit_driver PUBLIC ${PROJECT_SOURCE_DIR}/lib/api)

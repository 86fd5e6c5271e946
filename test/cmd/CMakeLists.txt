opfit_test(cmd test_rewrite_support opfit::cmd nlohmann_json::nlohmann_json)
target_sources(test_cmd PRIVATE shell.cpp)

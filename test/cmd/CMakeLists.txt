opfit_test(cmd test_rewrite_support opfit::cmd)
target_sources(test_cmd PRIVATE shell.cpp)

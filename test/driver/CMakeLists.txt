opfit_test(driver test_rewrite_support opfit::driver)
opfit_tests_patterns(driver)

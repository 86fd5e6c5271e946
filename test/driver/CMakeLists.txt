opfit_test(driver test_rewrite_support opfit::driver)

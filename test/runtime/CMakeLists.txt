opfit_test(runtime test_support)

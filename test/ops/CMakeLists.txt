opfit_test(ops test_support)

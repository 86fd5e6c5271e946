opfit_test(evaluate test_rewrite_support opfit::evaluate)

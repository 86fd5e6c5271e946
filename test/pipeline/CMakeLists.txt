opfit_test(pipeline test_rewrite_support opfit::pipeline)

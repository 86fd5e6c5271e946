opfit_test(ir opfit::ir)

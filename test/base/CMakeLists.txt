opfit_test(base opfit::base)

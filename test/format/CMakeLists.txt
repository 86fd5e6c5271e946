opfit_test(format opfit::format)

opfit_test(base opfit::base)

# Lets files_test.cpp play a file system without unnamed files, and raise a signal in the middle of a commit.
target_link_options(test_base PRIVATE LINKER:--wrap=open LINKER:--wrap=fsync)

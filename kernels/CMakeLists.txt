opfit_layer(kernels PRIVATE Threads::Threads)

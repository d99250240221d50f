"""Small steps on an NVIDIA GPU, where launching the kernels takes longer than running them."""

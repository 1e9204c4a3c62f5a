"""What codecs share: compiled kernels, threads, the range coder, exact layers and lattices."""

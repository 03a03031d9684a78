"""The `ascend` domain, its kernels, and the calls that run them on arrays and tensors. Private."""

"""Training steps of fastrev's own networks on a CPU, with their gradients written out.

The layers after the convolution are so small that PyTorch spends its time on dispatching them and
on recording them for autograd. These steps compute the same losses in NumPy and in kernels. The
modules in `networks/` hold the weights, train on other devices, and are the tests' reference.
"""

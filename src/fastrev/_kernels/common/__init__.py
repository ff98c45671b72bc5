"""Kernels that several models share, and the checks on their arguments."""

"""Kernels that tokenise review text, count its words and sample its topics."""

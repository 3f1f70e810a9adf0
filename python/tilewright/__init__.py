"""Fused, tiled kernels for NumPy arrays and torch tensors."""

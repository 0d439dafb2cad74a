"""Numba code over NumPy arrays. It knows nothing of gpuclust."""

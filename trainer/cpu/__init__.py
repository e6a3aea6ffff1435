"""The training kernel for CPUs, in Numba."""

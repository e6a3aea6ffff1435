"""A stand-in for the part of CuPy that the trainer uses. It compiles the real CUDA source with g++."""

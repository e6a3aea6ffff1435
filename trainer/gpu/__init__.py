"""Training, compression and inference on NVIDIA GPUs, through CuPy."""

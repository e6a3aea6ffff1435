"""The algorithms of compression. `compressor.py`, one level up, runs them."""

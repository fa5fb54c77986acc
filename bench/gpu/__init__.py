"""Checks and timings of the CUDA backend: `python -m bench.gpu`."""

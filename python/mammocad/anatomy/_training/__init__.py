"""Trains the anatomy model. It needs PyTorch and SciPy."""

"""Neural network inference with ncnn, and export from PyTorch."""

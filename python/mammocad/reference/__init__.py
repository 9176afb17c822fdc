"""Reference implementations of the kernels in plain NumPy: their definitions, and the tests' oracle."""

"""Converts a PyTorch module to the arrays that ``network.Network`` runs."""

import copy
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pnnx
import torch

from mammocad._inference.network import Network


def export(module: torch.nn.Module, example: torch.Tensor, name: str) -> dict[str, np.ndarray]:
    """Convert a module with one input and one output, storing its weights in float16.

    Args:
        module: It is not modified. If it is convolutional, the result takes inputs of any size.
        example: A typical input, ``(1, channels, rows, cols)``.
        name: The network's name in ``Network.load``.

    Returns:
        Entries for a model's arrays.

    Raises:
        RuntimeError: The converted network does not give the module's output for the example.
    """
    module = copy.deepcopy(module).float().eval().to(memory_format=torch.contiguous_format)
    with tempfile.TemporaryDirectory() as directory, torch.no_grad():
        # pnnx reads TorchScript or ONNX, and recent PyTorch writes only the latter.
        path = Path(directory, "net.onnx")
        torch.onnx.export(module, (example,), path, dynamo=True, external_data=False, verbose=False)
        shape = ",".join(map(str, example.shape))
        # pnnx's Python wrapper prints pages of diagnostics and ignores a failure.
        command = [pnnx.EXEC_PATH, path.name, f"inputshape=[{shape}]"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
        arrays = {
            f"{name}.graph": np.fromfile(Path(directory, "net.ncnn.param"), np.uint8),
            f"{name}.weights": np.fromfile(Path(directory, "net.ncnn.bin"), np.uint8),
        }
        expected = module(example)[0].numpy()
    error = np.abs(Network.load(arrays, name)(example[0].numpy()) - expected).max()
    if not error <= 0.02 * np.abs(expected).max():
        raise RuntimeError(f"The exported network {name!r} differs from PyTorch's by {error:.3g}.")
    return arrays

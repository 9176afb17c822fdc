"""The inverse of ``export``: loads a model's network back into the PyTorch module that it came from."""

import io
from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from mammocad._inference.network import Network
from mammocad._support.errors import InputError

_DTYPES = {0: "<f4", 0x01306B47: "<f2"}
"""The type of a convolution's weights, by the tag that precedes them in ncnn's weight file."""


def restore(module: nn.Module, example: torch.Tensor, arrays: Mapping[str, np.ndarray], name: str) -> None:
    """Fill the convolutions and layer norms of ``module``, which are stored in the order of their execution.

    Raises:
        InputError: The network ``name`` has another architecture.
    """
    layers: list[nn.Module] = []
    hooks = [
        layer.register_forward_hook(lambda layer, *_: layers.append(layer))
        for layer in module.modules()
        if isinstance(layer, nn.Conv2d | nn.LayerNorm)
    ]
    expected, stream = (
        Network.load(arrays, name)(example[0].numpy()),
        io.BytesIO(arrays[f"{name}.weights"].data),
    )

    def fill_tensor(tensor: torch.Tensor, dtype: str = "<f4") -> None:
        values = np.frombuffer(stream.read(tensor.numel() * np.dtype(dtype).itemsize), dtype)
        stream.read(-values.nbytes % 4)
        tensor.copy_(torch.from_numpy(values.astype(np.float32).reshape(tensor.shape)))

    message = f"the model's network {name!r} does not have the architecture that this version trains"
    with torch.no_grad():
        module.eval()(example)
        for hook in hooks:
            hook.remove()
        try:
            for layer in layers:
                if isinstance(layer, nn.Conv2d):
                    fill_tensor(layer.weight, _DTYPES[int.from_bytes(stream.read(4), "little")])
                else:
                    fill_tensor(layer.weight)
                fill_tensor(layer.bias)
        except (KeyError, ValueError):
            raise InputError(message, "invalid_model") from None
        if not np.allclose(module(example)[0], expected, atol=0.01 * np.abs(expected).max()):
            raise InputError(message, "invalid_model")

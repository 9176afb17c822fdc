"""Runs the neural networks that a model holds, with ncnn."""

import ctypes
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from mammocad._support.errors import InputError

_MAX_MISSING_BYTES = 1 << 28

_network_cache: dict[int, "Network"] = {}
_get_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _load_weights(net: Any, weights: np.ndarray) -> None:
    """Load ``weights`` into ``net``, and require that its layers consume exactly these bytes.

    ncnn's own memory reader is given no length, so it reads past the end of a truncated array.
    """
    import ncnn

    class BoundedReader(ncnn.DataReader):
        content: np.ndarray
        position = 0

        def read(self, buffer: object, size: int) -> int:
            start, self.position = self.position, self.position + size
            chunk = self.content[start : self.position]
            if self.position > self.content.size + _MAX_MISSING_BYTES:
                return 0
            # Missing bytes are zeros, because a short read makes ncnn print to standard error.
            address = _get_capsule_pointer(buffer, None)
            ctypes.memmove(address, chunk.ctypes.data, chunk.size)
            ctypes.memset(address + chunk.size, 0, size - chunk.size)
            return size

    reader = BoundedReader()
    reader.content = np.ascontiguousarray(weights).reshape(-1).view(np.uint8)
    if net.load_model(reader) or reader.position != weights.nbytes:
        problem = "truncated" if reader.position > weights.nbytes else "padded or corrupt"
        raise InputError(
            f"the model's network weights are {problem}: their {weights.nbytes:,} bytes do not match "
            "its graph; copy or train the model again",
            "invalid_model",
        )


class Network:
    """A network with one input and one output, as ``export.export`` stores it.

    It runs on the calling thread. ncnn carries an OpenMP runtime of its own, which hangs a
    forked child once it has started a second thread.

    Args:
        graph: The bytes of ncnn's text description of the layers.
        weights: The bytes of its weight file. They are copied.

    Raises:
        InputError: ``graph`` cannot be parsed, or ``weights`` is not of the length that it requires.
    """

    def __init__(self, graph: np.ndarray, weights: np.ndarray) -> None:
        import ncnn

        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = 1
        options.use_vulkan_compute = False
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_bf16_storage = False
        if self._net.load_param_mem(graph.tobytes()):
            raise InputError(
                "the model's network cannot be read; upgrade ncnn, or train the model again", "invalid_model"
            )
        _load_weights(self._net, weights)

    @classmethod
    def load(cls, arrays: Mapping[str, np.ndarray], name: str) -> "Network":
        """Return the network called ``name`` in a model's ``arrays``, cached for the arrays' lifetime."""
        if f"{name}.graph" not in arrays or f"{name}.weights" not in arrays:
            raise InputError(
                f"the model has no network {name!r}; use one trained for this method", "invalid_model"
            )
        weights = arrays[f"{name}.weights"]
        key = id(weights)
        if key not in _network_cache:
            # No lock, which a fork could inherit held: threads that race here build equal networks.
            _network_cache[key] = cls(arrays[f"{name}.graph"], weights)
            weakref.finalize(weights, _network_cache.pop, key, None)
        return _network_cache[key]

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Return the float32 output for one ``(rows, cols)`` or ``(channels, rows, cols)`` input.

        Neither has a batch axis.
        """
        import ncnn

        planes = np.ascontiguousarray(image, np.float32).reshape(-1, *image.shape[-2:])
        # A network's own pool would retain the buffers of its largest input indefinitely.
        pool = ncnn.UnlockedPoolAllocator()
        with self._net.create_extractor() as extractor:
            extractor.set_blob_allocator(pool)
            extractor.set_workspace_allocator(pool)
            # The clone aligns each channel as ncnn's layers expect.
            extractor.input("in0", ncnn.Mat(planes).clone())
            status, output = extractor.extract("out0")
            if status:
                raise RuntimeError(f"ncnn failed with status {status} on an input of shape {image.shape}.")
            return np.array(output)

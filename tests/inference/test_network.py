import gc
import multiprocessing
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mammocad._inference.network import Network
from mammocad._support.errors import InputError

GRAPH = b"""7767517
2 2
Input in0 0 1 in0
Convolution conv 1 1 in0 out0 0=1 1=3 5=1 6=9
"""
IMAGE = np.random.default_rng(0).random((41, 35))


@pytest.fixture
def arrays():
    """The sum of each 3 x 3 window, plus 2. The leading zero marks float32 weights."""
    weights = np.array([0] + [1] * 9 + [2], np.float32)
    return {"sum.graph": np.frombuffer(GRAPH, np.uint8), "sum.weights": weights.view(np.uint8)}


@pytest.mark.parametrize("image", [IMAGE, IMAGE[::-1, ::2], np.broadcast_to(np.float32(IMAGE), IMAGE.shape)])
def test_call_computes_output_without_printing(arrays, image, capfd):
    expected = np.lib.stride_tricks.sliding_window_view(image, (3, 3)).sum((2, 3)) + 2
    np.testing.assert_allclose(Network.load(arrays, "sum")(image), expected[None], rtol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_load_caches_network_until_arrays_are_freed(arrays):
    network = weakref.ref(Network.load(arrays, "sum"))
    assert Network.load(arrays, "sum") is network()
    arrays.clear()
    gc.collect()
    assert network() is None


def test_missing_or_unreadable_network_is_rejected(arrays):
    with pytest.raises(InputError, match="no network 'other'"):
        Network.load(arrays, "other")
    with pytest.raises(InputError, match="cannot be read"):
        Network(np.frombuffer(b"text", np.uint8), arrays["sum.weights"])


def test_call_is_deterministic_across_threads(arrays):
    network = Network.load(arrays, "sum")
    images = [IMAGE + shift for shift in range(16)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(network, images)), list(map(network, images)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_call_works_in_forked_child(arrays):
    network = Network.load(arrays, "sum")
    expected = network(IMAGE)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(network(IMAGE), expected), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_call_preserves_subnormal_arithmetic(arrays):
    Network.load(arrays, "sum")(IMAGE)
    assert (np.float32(2e-38) / np.float32(4)).view(np.uint32) != 0


@pytest.mark.parametrize(
    "layer",
    [
        ("Convolution", "0=1 1=3 5=1 6=9", 11),
        ("ConvolutionDepthWise", "0=2 1=3 5=1 6=18 7=2", 21),
        ("InnerProduct", "0=2 1=1 2=8", 11),
        ("Gemm", "3=1 5=1 6=1 8=2 9=4 10=-1", 9),
        ("LayerNorm", "0=4 2=1", 8),
        ("MemoryData", "0=6", 6),
    ],
    ids=lambda layer: layer[0],
)
def test_weights_of_another_length_are_rejected_silently(layer, capfd):
    kind, parameters, float_count = layer
    blobs = "0 1 out0" if kind == "MemoryData" else "1 1 in0 out0"
    graph = np.frombuffer(
        f"7767517\n2 2\nInput in0 0 1 in0\n{kind} a {blobs} {parameters}\n".encode(), np.uint8
    )
    byte_count = 4 * float_count
    Network(graph, np.zeros(byte_count, np.uint8))
    for length in (0, byte_count // 2, byte_count - 1, byte_count + 1, 2 * byte_count):
        with pytest.raises(InputError, match="truncated" if length < byte_count else "padded") as raised:
            Network(graph, np.zeros(length, np.uint8))
        assert raised.value.code == "invalid_model"
    assert capfd.readouterr() == ("", "")

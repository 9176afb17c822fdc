"""Interrupt latency and memory use of long calls."""

import signal
import sys
import threading
import time

import numpy as np
import pytest

from mammocad import classify, cluster, filters, fuzzy, morphology, optimize, texture
from tools import run_python


def make_rule_base(count):
    conditions = np.tile(fuzzy.gaussian(0, 1), (count, 2, 1))
    return fuzzy.RuleBase("xy", "z", conditions, np.ones((count, 1)), conditions[0, :1])


def quantize_samples(X, levels):
    return texture.quantize(X.reshape(1000, 1000), levels)


# Each would run for many seconds.
LONG_CALLS = {
    "seeding": lambda X, y: cluster.kmeans(X, 100_000),
    "kmeans": lambda X, y: cluster.kmeans(X, 100_000, init=X[:100_000], tol=0),
    "starts": lambda X, y: cluster.kmeans(X[:50], 3, n_init=10**9),
    "pfcm": lambda X, y: cluster.pfcm(X, 30, m=1.5, tol=0, max_iter=10**6),
    "pnn": lambda X, y: classify.pnn_proba(X, y, X, 1),
    "tuning": lambda X, y: classify.tune_pnn(X[:3000], y[:3000], iterations=10**6, patience=None),
    "swarm": lambda X, y: optimize.particle_swarm(np.ravel, [(0, 1)], iterations=10**9),
    "rules": lambda X, y: make_rule_base(100_000).strengths(X),
    "median": lambda X, y: filters.median(np.tile(X.reshape(1000, 1000), (3, 3)), 101),
    "opening": lambda X, y: morphology.opening(
        X.reshape(1000, 1000), X.reshape(1000, 1000)[:501, :501] < 0.5
    ),
    "maps": lambda X, y: texture.feature_maps(quantize_samples(X, 512), 512, 51, features=texture.HARALICK),
    "tiles": lambda X, y: texture.tile_features(
        quantize_samples(X, 4096), 4096, 500, features=texture.HARALICK
    ),
}


@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(name):
    X, y = np.random.default_rng(0).random((500_000, 2)), np.arange(500_000) % 2
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            start = time.thread_time()  # Unlike the wall clock, this does not depend on the machine's load.
            timer.start()
            LONG_CALLS[name](X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert time.thread_time() - start < 1.3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_pnn_memory_does_not_grow_with_samples_times_queries():
    script = """
import numpy as np, re
from mammocad import classify
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
X, y = np.linspace(0, 1, 10_000, dtype="f4"), np.arange(10_000) % 2
before = peak()
classify.pnn_proba(X, y, X, 1), classify.tune_pnn(X, y, particles=2, iterations=1)
print(peak() - before)
"""
    kilobytes = int(run_python(script).stdout)
    assert kilobytes < 40_000  # All the distances would take 400,000.

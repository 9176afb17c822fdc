from collections.abc import Iterator

import numpy as np

from bench.row import Row
from bench.swarms import pyswarms_search, sphere
from mammocad.optimize import particle_swarm


def check_cost(actual: float, expected: float) -> None:
    """Random searches never agree exactly; `python -m bench.swarms` compares their medians."""
    assert actual <= expected + 1e-6


def rows() -> Iterator[Row]:
    for particles, dimensions, iterations in ((40, 2, 200), (40, 10, 200), (100, 30, 100), (1000, 100, 20)):
        bounds = np.tile([-5.12, 5.12], (dimensions, 1))
        yield Row(
            "optimize.particle_swarm",
            f"sphere, {particles} particles x {dimensions}",
            bounds,
            lambda: particle_swarm(sphere, bounds, particles=particles, iterations=iterations).fun,
            {"pyswarms": pyswarms_search(sphere, bounds, particles, iterations)},
            check_cost,
            target=4,
        )

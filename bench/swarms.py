"""Compares particle_swarm with pyswarms, at the same constants and budget: python -m bench.swarms"""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mammocad.optimize import particle_swarm

Objective = Callable[[np.ndarray], np.ndarray]
PARTICLES, ITERATIONS, SEEDS = 40, 200, 30


def sphere(x: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", x, x)


def rosenbrock(x: np.ndarray) -> np.ndarray:
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def rastrigin(x: np.ndarray) -> np.ndarray:
    return (x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)


def pyswarms_search(
    objective: Objective, bounds: np.ndarray, particles: int, iterations: int
) -> Callable[..., float]:
    """A function from a seed to the lowest cost. Setting the optimiser up is not part of it."""
    os.environ["LOG_CFG"] = str(Path(__file__).with_name("pyswarms_logging.yaml"))
    from pyswarms.single import GlobalBestPSO

    constants = {"w": 0.7298, "c1": 1.49618, "c2": 1.49618}
    optimiser = GlobalBestPSO(particles, len(bounds), constants, bounds=tuple(bounds.T))

    def search(seed: int = 0) -> float:
        np.random.seed(seed)  # noqa: NPY002
        optimiser.reset()
        return optimiser.optimize(objective, iterations, verbose=False)[0]

    return search


def main() -> int:
    print(f"Median lowest cost over {SEEDS} seeds, {PARTICLES} particles, {ITERATIONS} iterations\n")
    print("| Function | Dimensions | mammocad | with scouts=0 | pyswarms |\n|---|---|---|---|---|")
    worse = False
    for objective in (sphere, rosenbrock, rastrigin):
        for dimensions in (2, 5, 10, 30):
            bounds = np.tile([-5.12, 5.12], (dimensions, 1))
            peer_search = pyswarms_search(objective, bounds, PARTICLES, ITERATIONS)
            costs = [
                (
                    particle_swarm(objective, bounds, seed=s).fun,
                    particle_swarm(objective, bounds, seed=s, scouts=0).fun,
                    peer_search(s),
                )
                for s in range(SEEDS)
            ]
            medians = np.median(costs, axis=0)
            worse |= bool(medians[0] > medians[2])
            print(f"| {objective.__name__} | {dimensions} |", *(f"{median:.3g} |" for median in medians))
    return int(worse)


if __name__ == "__main__":
    sys.exit(main())

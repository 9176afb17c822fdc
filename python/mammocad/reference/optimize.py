"""Particle swarm optimisation in plain NumPy, drawing the same random numbers as the core."""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike


def particle_swarm(
    objective: Callable[[np.ndarray], ArrayLike],
    bounds: ArrayLike,
    *,
    particles: int = 40,
    iterations: int = 200,
    seed: int = 0,
    inertia: float = 0.7298,
    cognitive: float = 1.49618,
    social: float = 1.49618,
    max_velocity: float = 0.5,
    scouts: float = 0.2,
) -> SimpleNamespace:
    """A global-best swarm, of which the last particles search around the best point instead of following
    their velocity.
    """
    low, high = np.asarray(bounds, float).T
    span, random = high - low, _SplitMix(seed)
    regular_count = particles - int(scouts * particles)

    position, speed = random.pairs(particles, len(span))
    x, velocity = low + position * span, (2 * speed - 1) * max_velocity * span
    best_x, best_cost = x.copy(), np.full(particles, np.inf)
    history: list[float] = []
    step_scale = 1.0
    for _ in range(iterations):
        cost = np.asarray(objective(x.copy()), float)
        for stepper in range(particles - 1, regular_count - 1, -2) if history else ():
            step_scale = min(max(step_scale * (2 if cost[stepper] < history[-1] else 0.8), 1e-4), 2)
        better = cost < best_cost
        best_x[better], best_cost[better] = x[better], cost[better]
        global_best = best_x[best_cost.argmin()]
        history.append(best_cost.min())

        cognitive_random, social_random = random.pairs(particles, len(span))
        velocity = (
            inertia * velocity
            + cognitive * cognitive_random * (best_x - x)
            + social * social_random * (global_best - x)
        )
        velocity = velocity.clip(-max_velocity * span, max_velocity * span)
        x = x + velocity
        velocity[(x < low) | (x > high)] *= -0.5
        for scout in range(regular_count, particles):
            (first, second), (_, step) = random.pairs(2).T
            x[scout] = global_best
            if (particles - scout) % 2:
                x[scout] += (
                    step * step_scale * (best_x[int(first * particles)] - best_x[int(second * particles)])
                )
            else:
                axis = int(first * len(span))
                x[scout, axis] = low[axis] + step * span[axis]
        x = x.clip(low, high)
    return SimpleNamespace(x=global_best, fun=history[-1], history=np.array(history))


class _SplitMix:
    """The SplitMix64 generator, with each draw split into two uniform numbers of 32 bits."""

    def __init__(self, seed: int) -> None:
        self.state = np.uint64(seed)

    def pairs(self, *shape: int) -> np.ndarray:
        z = self.state + np.arange(1, np.prod(shape) + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
        self.state = z[-1]
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        z ^= z >> 31
        return np.reshape([z >> 32, z & 0xFFFFFFFF], (2, *shape)) / 2**32

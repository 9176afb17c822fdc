"""Particle swarm optimisation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mammocad import _core
from mammocad._support import _samples, _validate
from mammocad._support.errors import InputError

__all__ = ["Optimum", "particle_swarm"]

_MAX_COORDINATES = 10**8


@dataclass(eq=False)
class Optimum:
    """The result of `particle_swarm`.

    Attributes:
        x: The best point.
        fun: Its cost.
        history: The best cost after each iteration.
    """

    x: np.ndarray
    fun: float
    history: np.ndarray

    @property
    def iterations(self) -> int:
        """The number of times that the swarm was evaluated."""
        return len(self.history)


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
    start: ArrayLike | None = None,
    tol: float = 0,
    patience: int | None = None,
    callback: Callable[[int, np.ndarray, float], object] | None = None,
) -> Optimum:
    """Minimise ``objective`` within ``bounds``.

    With uniform random r₁ and r₂, each particle is updated by

        v ← inertia v + cognitive r₁ (personal best − x) + social r₂ (global best − x),    x ← x + v

    and is reflected from a bound at half speed. Scout particles search around the global best instead: half
    resample one of its coordinates, and half step along the difference of two particles' bests, by a length
    that grows with success and shrinks with failure. A cost of NaN is never selected as the best.

    Args:
        objective: Maps positions (particles, dims) to costs (particles,).
        bounds: One ``(low, high)`` per dimension.
        particles: The size of the swarm.
        iterations: The maximum number of evaluations of the swarm.
        seed: The random seed.
        inertia: The weight of the previous velocity.
        cognitive: The weight of the personal best.
        social: The weight of the global best.
        max_velocity: The maximum speed, as a fraction of each dimension's range.
        scouts: The fraction of particles that are scouts. 0 is the standard swarm.
        start: The initial position of one particle.
        tol: See ``patience``.
        patience: Stop when this many iterations have improved the cost by no more than ``tol`` in total.
        callback: Called as ``callback(iteration count, best x, best cost)``. Returning True stops the search.

    Returns:
        The best point and its cost.

    Raises:
        InputError: ``objective`` returns the wrong shape or never a cost below infinity, or an argument is
            invalid.

    Examples:
        >>> best = particle_swarm(lambda x: ((x - [1, 2]) ** 2).sum(axis=1), [(-5, 5), (-5, 5)])
        >>> best.x.round(6).tolist()
        [1.0, 2.0]
    """
    box = _validate.numbers(bounds, "bounds").astype(np.float64)
    if box.ndim != 2 or box.shape[1] != 2 or not box.size:
        raise InputError(f"bounds must contain one (low, high) per dimension, not have shape {box.shape}")
    low, high = box.T.copy()
    if not (np.abs(box).max() <= 1e300 and (low <= high).all()):
        raise InputError("bounds must be finite (within ±1e300), with no low above its high")
    if start is not None:
        start = _validate.numbers(start, "start").astype(np.float64)
        if start.shape != low.shape or not ((low <= start) & (start <= high)).all():
            raise InputError(f"start must be one point of {len(low)} coordinates within the bounds")
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function, not {callback!r}")

    x, history = _core.optimize.particle_swarm(
        objective,
        callback,
        low,
        high,
        start,
        _validate.integer(particles, "particles", 1, _MAX_COORDINATES // len(low)),
        _validate.integer(iterations, "iterations", 1),
        _samples.check_seed(seed),
        _validate.number(inertia, "inertia", -100, 100),
        _validate.number(cognitive, "cognitive", 0, 100),
        _validate.number(social, "social", 0, 100),
        _validate.number(max_velocity, "max_velocity", high=100, above=0),
        _validate.number(scouts, "scouts", 0, 1),
        _validate.number(tol, "tol", 0),
        0 if patience is None else _validate.integer(patience, "patience", 1),
    )
    if history[-1] == np.inf:
        raise InputError("the objective was NaN or +inf at every point tried; check it and the bounds")
    return Optimum(x, float(history[-1]), history)

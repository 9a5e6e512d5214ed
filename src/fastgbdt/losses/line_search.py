"""Many one-dimensional minimisations at once, from the slopes alone."""

from collections.abc import Callable

import numpy as np

from fastgbdt.losses.sums import Floats

MAX_REFINEMENTS = 100


def line_search(
    downhill: Callable[[Floats], Floats], unit: Floats, limit: Floats, tolerance: float
) -> Floats:
    """For each problem, the step at which `downhill(steps)`, the negative slope, changes sign.

    Steps start at `unit` and double. A loss that still falls at `limit` gets that step.
    `tolerance` is relative to the step.
    """
    at_zero = downhill(np.zeros_like(unit))
    direction = np.sign(at_zero)

    def fall_at(distance: Floats) -> Floats:
        fall = direction * downhill(direction * distance)
        return np.where(np.isnan(fall), -np.inf, fall)  # out of the loss's domain: too far

    with np.errstate(all="ignore"):
        near, near_fall = np.zeros_like(unit), np.abs(at_zero)
        far, far_fall = unit, fall_at(unit)
        while (short := (far_fall > 0) & (far < limit)).any():
            near, near_fall = np.where(short, far, near), np.where(short, far_fall, near_fall)
            far = np.where(short, np.minimum(2 * far, limit), far)
            far_fall = fall_at(far)
        return direction * _refine(fall_at, near, near_fall, far, far_fall, tolerance)


def _refine(
    fall_at: Callable[[Floats], Floats],
    near: Floats,
    near_fall: Floats,
    far: Floats,
    far_fall: Floats,
    tolerance: float,
) -> Floats:
    """Narrow each bracket by secants, or by halves wherever a secant made little headway."""
    near = np.where((far_fall > 0) | (near_fall == 0), far, near)
    finest = tolerance * tolerance * far  # ends the search for a step of zero
    last, last_fall, before, before_fall = far, far_fall, near, near_fall
    trusted = np.ones(len(far), bool)
    for _ in range(MAX_REFINEMENTS):
        margin = np.maximum(tolerance * far, finest) / 2
        is_open = far - near > 2 * margin
        if not is_open.any():
            break
        secant = last - (last - before) * (last_fall / (last_fall - before_fall))
        usable = trusted & (near <= secant) & (secant <= far)
        # The margin steps over a root that the secants have found, which closes the bracket.
        trial = np.where(usable, np.clip(secant, near + margin, far - margin), (near + far) / 2)
        fall = fall_at(trial)
        near = np.where(is_open & (fall > 0), trial, near)
        far = np.where(is_open & (fall <= 0), trial, far)
        trusted = ~usable | (np.abs(fall) < np.abs(last_fall) / 2)
        last, last_fall, before, before_fall = trial, fall, last, last_fall
    return far

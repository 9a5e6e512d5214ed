"""What a loss is: the protocol that users write to, and what the boosting loop calls."""

from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._core.gradients import KERNELS, MAX_EXPONENT, exp, log
from fastgbdt._core.leaf_statistics import signed_sums
from fastgbdt._core.masses import weigh
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError, ParameterError
from fastgbdt.losses.line_search import line_search
from fastgbdt.losses.sums import (
    Floats,
    anywhere,
    mean,
    offsets,
    own_part_of_mean,
    total_weight,
    variance,
    weighted,
)

if TYPE_CHECKING:
    from fastgbdt.model import Link

MAX_TARGET = 1e120  # sums of squares stay finite below it
# Where the loss is exponential in the score, a Newton step can overshoot without limit. Cut to
# under 1.79, the root of e^b = 1 + b + b^2, it lowers the loss even at a learning rate of 1.
SAFE_STEPS = {"exp": 1.75, "sigmoid": 1.75, "double_sigmoid": 1.0, "softmax": 1.75}
MAX_START_SWEEPS = 30  # over the classes, whose best starts depend on each other
# A line search's reach and tolerance. A leaf of one class has no minimum, and stops at the reach.
START_SEARCH = MAX_EXPONENT, 1e-13
LEAF_SEARCH = 8.0, 1e-8


class Loss:
    """A loss to minimise. Subclass it and define `value` and `gradient`.

    `y` and `raw` hold a target and a raw score per row, and each method returns a number per
    row. Weights are applied for you. A regression with several targets calls the methods once
    for each. Two classes are coded 0 and 1. With K > 2 classes, `y` holds codes from 0 to K - 1,
    and `raw`, the gradient and the Hessian's diagonal are (rows, K).

    `link` turns raw scores into predictions: "identity" or "exp" for a regressor, "sigmoid",
    "double_sigmoid" or "softmax" for a classifier. Left alone, it is the task's usual one.
    """

    link: "Link" = "identity"

    def value(self, y: Floats, raw: Floats) -> Floats:
        """Each row's loss."""
        raise NotImplementedError

    def gradient(self, y: Floats, raw: Floats) -> Floats:
        """The derivative of `value` with respect to `raw`."""
        raise NotImplementedError

    def hessian(self, y: Floats, raw: Floats) -> Floats:
        """Optional: the second derivative. Without it, leaves are found by line search."""
        raise NotImplementedError

    # The boosting loop sees only what follows. Its arrays are (outputs, rows), and its scores
    # include the offset. Everything here is derived from the three methods above; the built-in
    # losses override it with closed forms and kernels.

    n_outputs = 1
    has_curvature = False  # when False, H sums the weights
    leaves_from_sums = False  # a leaf is newton_scale * G / H; otherwise see `leaf_values`
    newton_scale = 1.0
    always_newton = False  # splits use the curvature whatever the split criterion
    finished = False  # no further round may run
    _spread: float | None = None  # of the first targets checked, which are the training rows'

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def default_max_delta_step(self) -> float | None:
        """A bound on leaf values that keeps steps from running away, known after `check`."""
        return SAFE_STEPS.get(self.link, self._spread)

    def curvature_unit(self, targets: Targets) -> float:
        """How H grows with the target's unit. A default L2 penalty is a multiple of this."""
        return 1.0

    def check(self, targets: Targets) -> None:
        """Refuse targets outside the loss's domain."""
        if anywhere(targets, np.abs(targets.y) > MAX_TARGET):
            raise DataError(f"y has values beyond ±{MAX_TARGET:g}. Divide it by a constant.")
        if self.link == "softmax" and targets.offset is not None:
            raise ParameterError(
                "offset_column cannot take effect with more than two classes: adding one number "
                "to every class's score changes no probability. Remove it."
            )
        if self.link == "identity" and self.has_curvature and self._spread is None:
            # Far from its target a robust loss is almost straight, and a Newton step has no end.
            widest = variance(targets, targets.y - offsets(targets)).max()
            self._spread = float(np.sqrt(widest)) or None

    def start(self, targets: Targets) -> Floats:
        """The constant per output that minimises the loss, given the offset."""
        start, root = self._first_guess(targets), np.zeros(targets.n_rows, np.int32)
        self._check_direction(targets, start[:, None] + offsets(targets))
        for _ in range(MAX_START_SWEEPS if self.link == "softmax" else 1):
            previous = start.copy()
            for output in range(self.n_outputs):
                scores = start[:, None] + offsets(targets)
                start[output] += self._search(targets, scores, output, root, 1, *START_SEARCH)[0]
            if np.abs(start - previous).max() < 1e-9:
                break
        return start

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        """Fill the weighted negative gradient and second derivative; return `own_loss`.

        `masses` (outputs, 3) gets this machine's sums of residuals, their sizes and curvatures.
        """
        for output in self._calls():
            gradient = self._finite("gradient", targets, scores, output)
            np.negative(weighted(targets, gradient), out=residual[output])
            if curvature is not None:
                hessian = self._finite("hessian", targets, scores, output)
                self._check_curvature(targets, gradient, hessian)
                curvature[output] = weighted(targets, hessian)
        if masses is not None:
            weigh(residual, curvature, targets.weight, masses)
        return self.own_loss(targets, scores, n_threads)

    def mean_loss(self, targets: Targets, scores: Floats, n_threads: int) -> float:
        """The weighted mean over rows, and the plain mean over a regression's outputs."""
        return float(targets.peers.sum(self.own_loss(targets, scores, n_threads)))

    def own_loss(self, targets: Targets, scores: Floats, n_threads: int) -> float:
        """What this machine's rows add to the mean loss."""
        values = [self._finite("value", targets, scores, output) for output in self._calls()]
        return float(sum(own_part_of_mean(targets, value) for value in values)) / len(values)

    def leaf_values(
        self,
        targets: Targets,
        scores: Floats,
        output: int,
        leaf_of_row: NDArray[np.int32],
        n_leaves: int,
        n_threads: int,
    ) -> Floats:
        """The constant that minimises the loss in each leaf. Rows in leaf -1 do not count."""
        return self._search(targets, scores, output, leaf_of_row, n_leaves, *LEAF_SEARCH)

    def _first_guess(self, targets: Targets) -> Floats:
        """The median or zero: far from the targets, a bounded loss has no slope to follow."""
        zero, offset = np.zeros(self.n_outputs), offsets(targets)
        if self.link != "identity":
            return zero
        own = [np.median(targets.y - offset, axis=1)] if targets.n_rows else []
        guess = np.median(list(chain(*targets.peers.gather(own))), axis=0)
        with np.errstate(all="ignore"):
            for output in range(self.n_outputs):
                at_median, at_zero = (
                    mean(targets, self._call("value", targets, start[:, None] + offset, output))
                    for start in (guess, zero)
                )
                if at_zero < at_median or not np.isfinite(at_median):
                    guess[output] = 0
        return guess

    def _search(
        self,
        targets: Targets,
        scores: Floats,
        output: int,
        leaf_of_row: NDArray[np.int32],
        n_leaves: int,
        reach: float,
        tolerance: float,
    ) -> Floats:
        def leaf_sums(values: Floats) -> Floats:
            sums = signed_sums(np.ascontiguousarray(values), leaf_of_row, n_leaves)
            return targets.peers.sum(sums.sum(axis=0))

        def downhill(steps: Floats) -> Floats:
            np.add(scores[output], steps.take(leaves), out=moved[output])
            return -leaf_sums(weighted(targets, self._gradient_of(targets, moved, output)))

        self._finite("gradient", targets, scores, self._call_for(output))
        moved, leaves = scores.copy(), leaf_of_row.astype(np.intp)
        unit = span = np.ones(n_leaves)
        if self.link == "identity":
            # Steps are in the target's unit. A geometric mean is not carried off by outliers.
            distance = np.abs(self._target(targets, output) - scores[output])
            n_apart = np.maximum(leaf_sums(np.sign(distance)), 1)
            unit = exp(leaf_sums(log(np.where(distance > 0, distance, 1))) / n_apart)
            span = np.maximum(np.sqrt(leaf_sums(distance**2)), unit)
        return line_search(downhill, unit, reach * span, tolerance)

    def _call_for(self, output: int) -> int | slice:
        """The outputs that share a call with this one: all classes, or just itself."""
        return slice(None) if self.link == "softmax" else output

    def _calls(self) -> list[int | slice]:
        return [slice(None)] if self.link == "softmax" else list(range(self.n_outputs))

    def _gradient_of(self, targets: Targets, scores: Floats, output: int) -> Floats:
        gradient = self._call("gradient", targets, scores, self._call_for(output))
        return gradient[output] if self.link == "softmax" else gradient

    @staticmethod
    def _target(targets: Targets, output: int | slice) -> Floats:
        return targets.y[output if len(targets.y) > 1 else 0]

    def _call(self, method: str, targets: Targets, scores: Floats, output: int | slice) -> Floats:
        """One of the three per-row methods, on one output or on a slice of all classes."""
        y, raw = self._target(targets, output).view(), scores[output].T
        y.flags.writeable = raw.flags.writeable = False
        expected = y.shape if method == "value" else raw.shape
        result = np.asarray(getattr(self, method)(y, raw))
        is_constant = method == "hessian" and result.ndim == 0
        if result.dtype.kind not in "biuf" or (result.shape != expected and not is_constant):
            raise ParameterError(
                f"{self.name}.{method} must return numbers of shape {expected}, row by row and "
                f"not summed; it returned {result.dtype} of shape {result.shape}."
            )
        result = result.astype(np.float64, copy=False)
        return (np.broadcast_to(result, expected) if is_constant else result).T

    def _finite(self, method: str, targets: Targets, scores: Floats, output: int | slice) -> Floats:
        result = self._call(method, targets, scores, output)
        if anywhere(targets, ~np.isfinite(result)):
            raise ParameterError(
                f"{self.name}.{method} returned NaN or infinity. Check that y is in the loss's "
                "domain and that the formula is stable at large scores, or set max_delta_step."
            )
        return result

    def _check_direction(self, targets: Targets, scores: Floats) -> None:
        """Some libraries ask for the negative gradient, which here would climb the loss."""
        nudged, call = scores.copy(), self._call_for(0)
        nudged[0] += 1e-6 * np.maximum(np.abs(scores[0]), 1e-3)
        before = self._finite("value", targets, scores, call)
        rise = self._call("value", targets, nudged, call) - before
        slope = self._gradient_of(targets, nudged, 0)
        if mean(targets, np.sign(rise) * np.sign(slope)) < -0.5:
            raise ParameterError(
                f"{self.name}.gradient is positive where the value falls. It must be the "
                "derivative of the value with respect to raw: change its sign."
            )

    def _check_curvature(self, targets: Targets, gradient: Floats, hessian: Floats) -> None:
        remedy = "Return a positive bound on it, or remove the method to use a line search."
        if anywhere(targets, hessian < 0):
            raise ParameterError(f"{self.name}.hessian returned a negative number. {remedy}")
        if not anywhere(targets, hessian > 0) and anywhere(targets, gradient != 0):
            raise ParameterError(f"{self.name}.hessian is zero for every row. {remedy}")


class CompiledLoss(Loss):
    """A built-in loss, whose passes over the rows run in the kernel named `kernel`."""

    kernel: str
    has_curvature = True
    leaves_from_sums = True

    def __init__(self, n_outputs: int = 1, parameter: Any = 0.0) -> None:
        self.n_outputs = n_outputs
        self.parameters = np.full(n_outputs, parameter, np.float64)

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        return self._run(targets, scores, self.parameters, residual, curvature, n_threads, masses)

    def own_loss(self, targets: Targets, scores: Floats, n_threads: int) -> float:
        return self.derivatives(targets, scores, None, None, n_threads)

    def _run(
        self,
        targets: Targets,
        scores: Floats,
        parameters: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
        normalisers: Floats | None = None,
    ) -> float:
        y, weight = targets.y, targets.weight
        total = KERNELS[self.kernel](
            y, weight, scores, parameters, residual, curvature, n_threads, masses, normalisers
        )
        return float(total) / total_weight(targets)


def capped_exp(exponent: Floats) -> Floats:
    """exp as the kernels take it: never zero or infinite."""
    return exp(np.clip(exponent, -MAX_EXPONENT, MAX_EXPONENT))

"""Half the Poisson, gamma and Tweedie deviances. The raw score is the log of the mean."""

import numpy as np

from fastgbdt._core.gradients import exp, log
from fastgbdt.data.targets import Targets
from fastgbdt.errors import DataError
from fastgbdt.losses.base import MAX_TARGET, CompiledLoss, capped_exp
from fastgbdt.losses.sums import Floats, anywhere, mean, offsets, own_part_of_mean, remembered


def half_deviance(y: Floats, raw: Floats, power: float) -> Floats:
    if power == 1:
        varying = capped_exp(raw) - y * raw
    elif power == 2:
        varying = y * capped_exp(-raw) + raw
    else:
        falling, rising = _terms(y, raw, power)
        varying = falling / (power - 1) + rising / (2 - power)
    return varying - _at_perfect_fit(y, power)


def _terms(y: Floats, raw: Floats, power: float) -> tuple[Floats, Floats]:
    return y * capped_exp((1 - power) * raw), capped_exp((2 - power) * raw)


def _at_perfect_fit(y: Floats, power: float) -> Floats:
    if power == 1:
        return y - y * log(np.where(y > 0, y, 1))
    if power == 2:
        return 1 + log(y)
    return exp((2 - power) * log(y)) / ((power - 1) * (2 - power))


@remembered
def _own_loss_at_perfect_fit(targets: Targets, power: float) -> float:
    return float(own_part_of_mean(targets, _at_perfect_fit(targets.y, power)).mean())


class Tweedie(CompiledLoss):
    """For a target whose variance grows as its mean to the `power`."""

    link = "exp"

    def __init__(self, n_outputs: int, power: float) -> None:
        super().__init__(n_outputs, power)
        self.power = power
        self.kernel = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")

    def curvature_unit(self, targets: Targets) -> float:
        return float(exp((2 - self.power) * log(mean(targets, targets.y)).mean()))

    def check(self, targets: Targets) -> None:
        super().check(targets)
        if self.power == 2 and anywhere(targets, targets.y <= 0):
            raise DataError(
                "The gamma loss needs y > 0, but y has values that are zero or negative. "
                'For a target with zeros, use loss="tweedie" with a power below 2.'
            )
        if anywhere(targets, targets.y < 0):
            raise DataError(
                f"The {self.kernel} loss needs y >= 0, but y has negative values. "
                'Drop those rows, or use loss="squared_error".'
            )
        if targets.offset is not None and anywhere(targets, np.abs(targets.offset) > 200):
            raise DataError(
                f"offset_column has values beyond ±200, but under the {self.kernel} loss it is "
                "added to the log of the mean. Pass the log of the exposure."
            )

    def start(self, targets: Targets) -> Floats:
        if (mean(targets, targets.y) < 1 / MAX_TARGET).any():
            raise DataError(
                f"The {self.kernel} loss needs some y > 0, but y is zero, or nearly, in every "
                "training row. Rescale it, or add rows with a positive target."
            )
        falling, rising = _terms(targets.y, offsets(targets), self.power)
        return log(mean(targets, falling)) - log(mean(targets, rising))

    def derivatives(
        self,
        targets: Targets,
        scores: Floats,
        residual: Floats | None,
        curvature: Floats | None,
        n_threads: int,
        masses: Floats | None = None,
    ) -> float:
        varying = super().derivatives(targets, scores, residual, curvature, n_threads, masses)
        return varying - _own_loss_at_perfect_fit(targets, self.power)

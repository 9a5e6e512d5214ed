"""What callbacks see after each round, and the progress bars."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastgbdt.errors import require


class Round(NamedTuple):
    number: int  # from 1, counting those of a warm start
    train_score: float
    validation_score: float | None
    scoring: str  # what `validation_score` measures


Callback = Callable[[Round], bool | None]  # True stops training
PilotWatcher = Callable[[float], object]  # gets the lowest held-out loss after each pilot round


class Progress:
    """A bar for the pilots, if there are any, and then one for the last run."""

    def __init__(self, total: int | None = None):
        self.total = total  # of the last run's rounds, once known
        self._tqdm = require("tqdm.auto", "progress").tqdm
        self._bar: Any = None
        self._stage = ""

    def show_pilots(self, lowest_loss: float) -> None:
        self._advance("Pilots", f"held-out loss {lowest_loss:.5g}")

    def show_round(self, latest: Round) -> None:
        text = f"training loss {latest.train_score:.5g}"
        if latest.validation_score is not None:
            text += f", validation {latest.scoring} {latest.validation_score:.5g}"
        self._advance("Boosting", text, latest.number - 1, self.total)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _advance(self, stage: str, text: str, done: int = 0, total: int | None = None) -> None:
        if stage != self._stage:
            self.close()
            self._stage = stage
            self._bar = self._tqdm(desc=stage, initial=done, total=total, unit="round")
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update()

"""What callbacks see after each round, and the progress bar, which is one of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fastgbdt.errors import require


class Round(NamedTuple):
    number: int  # from 1, counting those of a warm start
    train_score: float
    validation_score: float | None
    scoring: str  # what `validation_score` measures


Callback = Callable[[Round], bool | None]  # True stops training


@contextmanager
def progress_bar(first: int, total: int | None) -> Iterator[Callback]:
    with require("tqdm.auto", "progress").tqdm(initial=first, total=total, unit="round") as bar:

        def show(latest: Round) -> None:
            text = f"training loss {latest.train_score:.5g}"
            if latest.validation_score is not None:
                text += f", validation {latest.scoring} {latest.validation_score:.5g}"
            bar.set_postfix_str(text, refresh=False)
            bar.update()

        yield show

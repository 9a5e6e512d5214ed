"""One measurement to take: a library, a table and the settings that every library shares."""

from dataclasses import dataclass, field
from typing import Any

from bench.data import Source

THREADS = 2
BINS = 255
L2 = 1.0
NDCG_AT = 10

# A job's figures by metric. It may also hold "error" or "unsupported" (why there are none),
# "bound" (the fit was stopped, so its figures are lower bounds), "reused" and "note".
Result = dict[str, Any]
Results = dict[str, dict[str, Result]]  # by case, then by label


@dataclass(frozen=True)
class Matched:
    """Trees grow level by level to `depth` or, where `leaves` is set, best first."""

    rounds: int
    depth: int | None = 6
    leaves: int | None = None
    min_leaf: int = 1
    options: dict[str, Any] = field(default_factory=dict)  # under fastgbdt's names

    @property
    def rate(self) -> float:
        """Short runs take longer steps, so that their loss is that of a useful model."""
        return min(max(10 / self.rounds, 0.1), 0.3)

    def __str__(self) -> str:
        size = f"{self.leaves} leaves" if self.leaves else f"depth {self.depth}"
        return f"{self.rounds} rounds, {size}"


@dataclass(frozen=True)
class Job:
    case: str  # the row in the report
    label: str  # the column
    library: str
    source: Source
    settings: Matched | None  # None leaves the library at its defaults
    probe: str = "fit"
    steps: tuple[str, ...] = ()  # what to time on the fitted model
    splits: int = 1  # figures are means over this many seeds
    threads: int = THREADS
    timeout: float = 120.0  # seconds for one fit
    impatient: bool = False  # stop the fit once it is several times slower than ours
    patience: float = 0.5  # seconds after which a fit is not repeated

    @property
    def ours(self) -> bool:
        return self.library.startswith("fastgbdt")

    @property
    def signature(self) -> str:
        """What a stored result must share with this job to stand in for it."""
        return repr((self.source, self.settings, self.steps, self.splits, self.threads))

    @property
    def loss(self) -> str:
        by_task = {
            "binary": "log_loss",
            "multiclass": "log_loss",
            "poisson": "poisson",
            "ranking": "lambdarank",
        }
        options = self.settings.options if self.settings else {}
        return options.get("loss", by_task.get(self.source.task, "squared_error"))

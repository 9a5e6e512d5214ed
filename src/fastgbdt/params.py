"""Every parameter, declared once with its range and help.

Validation, the estimators' signatures and docstrings, the command line's flags and
docs/parameters.md all derive from these declarations.
"""

# ruff: noqa: RUF009  (`_param` only wraps `field`)

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, cast

import numpy as np

from fastgbdt.errors import ParameterError

Auto = Literal["auto"]
MAX_COUNT = 2**31 - 1  # kernels hold counts in C ints


@dataclass(frozen=True)
class Domain:
    """A set of values, and how to describe it."""

    text: str
    holds: Callable[[Any], bool]

    def __or__(self, other: "Domain") -> "Domain":
        return Domain(f"{self.text}, or {other.text}", lambda x: self.holds(x) or other.holds(x))


def _words(*words: str) -> Domain:
    text = ", ".join(f'"{word}"' for word in words)
    return Domain(text, lambda x: isinstance(x, str) and x in words)


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _integers(low: int, high: int = MAX_COUNT) -> Domain:
    text = f"an integer from {low}" + ("" if high >= MAX_COUNT else f" to {high}")
    return Domain(text, lambda x: _is_number(x, Integral) and low <= x <= high)


def _numbers(interval: str) -> Domain:
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, bracket in [(low, interval[0]), (high, interval[-1])] if bracket in "[]"]
    return Domain(
        f"a number in {interval}", lambda x: _is_number(x) and (low < x < high or x in ends)
    )


def _is_list(value: Any) -> bool:
    is_collection = isinstance(value, Iterable) and hasattr(value, "__len__")
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return is_collection and not is_scalar and not isinstance(value, Mapping)


def _lists(text: str, item: Callable[[Any], bool] = lambda _: True) -> Domain:
    return Domain(text, lambda x: _is_list(x) and all(map(item, x)))


def _dicts(text: str, value: Callable[[Any], bool]) -> Domain:
    return Domain(text, lambda x: isinstance(x, Mapping) and all(map(value, x.values())))


def _is_sign(value: Any) -> bool:
    return _is_number(value) and value in (-1, 0, 1)


_AUTO = _words("auto")
_NONE = Domain("None", lambda x: x is None)
_FLAG = Domain("True, False", lambda x: isinstance(x, bool | np.bool_))
_POSITIVE = _numbers("(0, inf)")
_FROM_ZERO = _numbers("[0, inf)")
_FINITE = _numbers("(-inf, inf)")
_FRACTION = _numbers("(0, 1]")
_INSIDE_UNIT = _numbers("(0, 1)")
_QUANTILES = Domain(
    "a rising list of them",
    lambda x: _is_list(x) and len(x) > 0 and all(map(_INSIDE_UNIT.holds, x)),
)
_SIGNS = Domain(
    "a list of -1, 0 or 1 for each column",
    # A labelled series would be read by position, whatever its labels say.
    lambda x: _is_list(x) and not hasattr(x, "keys") and all(map(_is_sign, x)),
)
_OF_A_MEMBER = ["pace", "learning_rate", "max_depth", "max_leaf_nodes", "min_samples_leaf"]
_OF_A_MEMBER += ["leaf_smoothing", "subsample", "max_features", "threshold_noise"]
_BLEND = _lists(
    f"a list of dicts with any of {', '.join(_OF_A_MEMBER)}",
    lambda x: isinstance(x, Mapping) and all(name in _OF_A_MEMBER for name in x),
)
_NOT_ZERO = Domain("an integer but 0", lambda x: _is_number(x, Integral) and x != 0)
_COLUMN = Domain(
    "a column's name or position", lambda x: _is_number(x) or isinstance(x, str | tuple)
)
_OWN_LOSS = Domain(
    "your own loss", lambda x: x is not None and not isinstance(x, str | Real) and not _is_list(x)
)
_GENERATOR = Domain(
    "a NumPy generator", lambda x: isinstance(x, np.random.RandomState | np.random.Generator)
)


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    group: str
    domain: Domain
    help: str

    def check(self, value: Any) -> None:
        if not self.domain.holds(value):
            raise ParameterError(f"{self.name} must be {self.domain.text}; got {value!r}.")

    def parse(self, text: str) -> Any:
        """The value that a command line means by `text`: JSON, None, True, False or a word."""
        try:
            value = json.loads(
                {"none": "null", "true": "true", "false": "false"}.get(text.lower(), text)
            )
        except json.JSONDecodeError:
            value = text
        self.check(value)
        return value


def _param(default: Any, group: str, domain: Domain, help: str) -> Any:
    return field(default=default, metadata={"group": group, "domain": domain, "help": help})


def _loss(*names: str, own: bool = True) -> Any:
    domain = _words(*names) | _OWN_LOSS if own else _words(*names)
    return _param(names[0], "Boosting", domain, "What training minimises.")


# fmt: off
@dataclass(kw_only=True, eq=False, repr=False)
class Params:
    """The parameters that every task has. "auto" leaves a choice to training/defaults.py."""

    task: ClassVar[Literal["regression", "classification", "ranking"]]

    loss: Any  # each task declares its own
    n_estimators: int | Auto = _param(
        "auto", "Boosting", _integers(1) | _AUTO,
        "Boosting rounds. An integer means that many rounds on all rows, unless a validation set "
        "is passed or early_stopping is True.")
    learning_rate: float | Auto = _param(
        "auto", "Boosting", _POSITIVE | _AUTO,
        "The factor on each tree's leaf values.")
    init: Literal["auto", "zero"] = _param(
        "auto", "Boosting", _words("auto", "zero"),
        "Start from the constant that minimises the loss, or from zero.")
    blend: Sequence[Mapping[str, Any]] | Auto | None = _param(
        "auto", "Boosting", _BLEND | _NONE | _AUTO,
        'Boost several models and take their mean. Each dict holds one\'s own settings and its '
        '"pace": the models share the rounds in that ratio. An empty list gives the constant.')
    warm_start: bool = _param(
        False, "Boosting", _FLAG,
        "Keep the fitted trees at the next fit, and add rounds up to n_estimators.")

    split_method: Literal["exact", "hist", "auto"] = _param(
        "auto", "Split search", _words("exact", "hist", "auto"),
        "Try every cut between two values of a column, or only the edges of its bins.")
    max_bins: int | Auto = _param(
        "auto", "Split search", _integers(2, 65535) | _AUTO,
        "The most bins per column, for histogram search.")
    split_criterion: Literal["newton", "gradient", "auto"] = _param(
        "auto", "Split search", _words("newton", "gradient", "auto"),
        "Weigh a split's gain by the loss's second derivatives, or by the row weights.")

    max_depth: int | Auto | None = _param(
        "auto", "Tree shape", _integers(1) | _NONE | _AUTO,
        "The most splits from root to leaf, and never over 1,024. Given alone, trees grow level by "
        "level with no limit on leaves. None alone keeps a limit on leaves.")
    max_leaf_nodes: int | Auto | None = _param(
        "auto", "Tree shape", _integers(2) | _NONE | _AUTO,
        "The most leaves per tree, grown best first. Given alone, depth has no limit. None alone "
        "keeps a limit on depth.")
    min_samples_leaf: int | Auto | None = _param(
        "auto", "Tree shape", _integers(1) | _NONE | _AUTO,
        "The fewest rows in a leaf, whatever their weights.")
    min_split_gain: float | None = _param(
        0.0, "Tree shape", _FROM_ZERO | _NONE,
        "The gain that a split must exceed.")
    ccp_alpha: float | None = _param(
        0.0, "Tree shape", _FROM_ZERO | _NONE,
        "Cost-complexity pruning of each tree, with scikit-learn's meaning.")

    l2_regularization: float | Auto = _param(
        "auto", "Leaves", _FROM_ZERO | _AUTO,
        "Added to a leaf's sum of second derivatives. Where leaves are not Newton steps or means, "
        "as under the Huber loss, it acts on splits only.")
    l1_regularization: float = _param(
        0.0, "Leaves", _FROM_ZERO,
        "Taken off the size of a leaf's sum of gradients. Only for losses whose leaves are Newton "
        "steps or means.")
    leaf_smoothing: float | Auto = _param(
        "auto", "Leaves", _FROM_ZERO | _AUTO,
        "Pulls a node's value toward its parent's: halfway for a node of this many rows.")
    max_delta_step: float | Auto | None = _param(
        "auto", "Leaves", _POSITIVE | _NONE | _AUTO,
        "The largest size of a leaf value, before the learning rate. Left alone, it is 1.75 under "
        "log loss and the Poisson, gamma and Tweedie losses, 4 for ranking, and None under the "
        "other built-in losses.")

    subsample: float | Auto = _param(
        "auto", "Sampling", _FRACTION | _AUTO,
        "The fraction of rows that each round draws, without replacement.")
    max_features: float | Auto = _param(
        "auto", "Sampling", _FRACTION | _AUTO,
        "The fraction of columns that each split may choose from.")
    threshold_noise: float | Auto = _param(
        "auto", "Sampling", _numbers("[0, 1000]") | _AUTO,
        "Noise on the choice among a column's cuts, in standard errors. Doubtful thresholds then "
        "vary from tree to tree, which smooths the model. For histogram search.")
    random_state: Any = _param(
        0, "Sampling", _integers(0, 2**64 - 1) | _GENERATOR | _NONE,
        "Seeds every random draw. None takes a new seed at each fit.")

    categorical_features: Sequence[Any] | None = _param(
        None, "Columns", _lists("a list of names or positions") | _NONE,
        "Columns of numbers to treat as categories. Strings and categoricals always are.")
    monotonic_cst: Sequence[int] | Mapping[Any, int] | None = _param(
        None, "Columns",
        _SIGNS | _dicts("a dict from name or position to sign", _is_sign) | _NONE,
        "Makes the prediction rise (1) or fall (-1) with a column.")
    interaction_cst: Sequence[Iterable[Any]] | None = _param(
        None, "Columns", _lists("a list of lists of names or positions", _is_list) | _NONE,
        "Groups of columns that may share a branch. Columns left out form one more group.")
    offset_column: Any = _param(
        None, "Columns", _COLUMN | _NONE,
        "A column that is added to the raw score, such as log exposure, and is not a feature.")

    early_stopping: bool | Auto = _param(
        "auto", "Stopping", _FLAG | _AUTO,
        "Stop when the validation score stops improving, and keep the best round. Left alone, it "
        'is on if n_estimators is "auto" or a validation set is passed.')
    scoring: str | Callable[..., float] | None = _param(
        None, "Stopping",
        Domain("a metric's name, a function", lambda x: isinstance(x, str) or callable(x)) | _NONE,
        "What to measure on the validation rows, in place of the loss.")
    validation_fraction: float | Auto = _param(
        "auto", "Stopping", _INSIDE_UNIT | _AUTO,
        "The share of rows held out for early stopping when no validation set is passed.")
    n_iter_no_change: int | Auto | None = _param(
        "auto", "Stopping", _integers(1) | _NONE | _AUTO,
        "Stop after this many rounds without improvement. None runs them all and keeps the best.")
    tol: float | Auto = _param(
        "auto", "Stopping", _FROM_ZERO | _AUTO,
        "How much better a score must be to count as an improvement.")
    max_time: float | None = _param(
        None, "Stopping", _POSITIVE | _NONE,
        "Seconds after which no further round starts.")

    multi_strategy: Literal["per_class", "vector", "auto"] = _param(
        "auto", "Many outputs", _words("per_class", "vector", "auto"),
        "Each round grows a tree for each class or output, or one tree for all of them.")

    n_jobs: int | None = _param(
        None, "Running", _NOT_ZERO | _NONE,
        "Threads. None and -1 mean the cores that this process may use, -2 all but one. The "
        "model does not depend on it.")
    verbose: bool | int = _param(
        False, "Running", _FLAG | _integers(0),
        "Show a progress bar.")


@dataclass(kw_only=True, eq=False, repr=False)
class RegressorParams(Params):
    task = "regression"

    loss: Any = _loss(
        "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie")
    quantile: float | Sequence[float] | Auto = _param(
        "auto", "Regression", _INSIDE_UNIT | _QUANTILES | _AUTO,
        'What loss="quantile" predicts; 0.5 unless given. A list gives a column for each.')
    quantile_shift: Sequence[float] | Auto | None = _param(
        "auto", "Regression", _lists("a list of numbers", _FINITE.holds) | _NONE | _AUTO,
        "Added to each quantile after boosting, as fitted quantiles fall short on fresh rows.")
    huber_quantile: float | Auto = _param(
        "auto", "Regression", _FRACTION | _AUTO,
        'The quantile of the absolute residuals past which loss="huber" is linear; 0.9 unless '
        "given.")
    power: float | Auto = _param(
        "auto", "Regression", _numbers("[1, 2]") | _AUTO,
        'The variance power of loss="tweedie"; 1.5 unless given.')


@dataclass(kw_only=True, eq=False, repr=False)
class ClassifierParams(Params):
    task = "classification"

    loss: Any = _loss("log_loss", "exponential", "adaboost")
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = _param(
        None, "Classification",
        _dicts("a dict from label to weight", _FROM_ZERO.holds) | _words("balanced") | _NONE,
        'Multiplies the weights of each class\'s rows. "balanced" gives every class the same '
        "total.")


@dataclass(kw_only=True, eq=False, repr=False)
class RankerParams(Params):
    task = "ranking"

    loss: Any = _loss("lambdarank", own=False)
    ndcg_at: int = _param(
        10, "Ranking", _integers(1),
        "How many of a query's top rows NDCG counts.")
# fmt: on


TASK_PARAMS = {kind.task: kind for kind in (RegressorParams, ClassifierParams, RankerParams)}


def _declared(kind: type[Params]) -> tuple[Parameter, ...]:
    """The parameters of one task, in the order of their declaration."""
    return tuple(Parameter(f.name, f.default, **f.metadata) for f in fields(kind) if f.metadata)


# mypy takes a dataclass's class to be as unhashable as its instances.
declared = cast(Callable[[type[Params]], tuple[Parameter, ...]], cache(_declared))


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def checked(params: Params) -> Params:
    """A copy of just the parameters, each in range, with NumPy's types turned into Python's."""
    kind = TASK_PARAMS[params.task]
    values = {}
    for parameter in declared(kind):
        value = getattr(params, parameter.name)
        parameter.check(value)
        values[parameter.name] = value if parameter.name == "loss" else _plain(value)
    if _is_list(values["blend"]):
        _check_members(values["blend"], kind)
    return kind(**values)


def _check_members(blend: Sequence[Mapping[str, Any]], kind: type[Params]) -> None:
    domains = {parameter.name: parameter.domain for parameter in declared(kind)}
    for name, value in (item for member in blend for item in member.items()):
        domain = domains.get(name, _integers(1))
        if is_auto(value) or not domain.holds(value):
            text = domain.text.removesuffix(f", or {_AUTO.text}")
            raise ParameterError(f"{name} in blend must be {text}; got {value!r}.")


def _plain(value: Any) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if _is_list(value):
        return (tuple if isinstance(value, tuple) else list)(map(_plain, value))
    return value


def docstring_section(kind: type[Params]) -> str:
    lines = ["Parameters", "----------"]
    for parameter in declared(kind):
        lines.append(f"{parameter.name} : {parameter.domain.text}; default {parameter.default!r}")
        lines.append(textwrap.indent(textwrap.fill(parameter.help, 84), "    "))
    return "\n".join(lines)


def reference_page() -> str:
    """The text of docs/parameters.md."""
    groups: dict[str, dict[str, None]] = {}
    for task, kind in TASK_PARAMS.items():
        for parameter in declared(kind):
            name = f"`{parameter.name}`" + (f" ({task})" if parameter.name == "loss" else "")
            default = repr(parameter.default).replace("'", '"')
            row = f"| {name} | `{default}` | {parameter.domain.text} | {parameter.help} |"
            groups.setdefault(parameter.group, {})[row] = None
    lines = [
        "<!-- Generated: python -m fastgbdt.params > docs/parameters.md -->",
        "# Parameters",
        "",
        'Every parameter is keyword-only. `"auto"` lets the fit choose, and `params_` on the',
        "fitted estimator shows what it chose. A value that you give is never overridden; one that",
        "cannot take effect is an error. For a limit, `None` means no limit.",
    ]
    for group, rows in groups.items():
        lines += [
            "",
            f"## {group}",
            "",
            "| Name | Default | Values | Meaning |",
            "|---|---|---|---|",
        ]
        lines += sorted(rows, key=lambda row: not row.startswith("| `loss`"))
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page())

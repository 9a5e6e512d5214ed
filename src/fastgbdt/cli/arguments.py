"""The commands and their flags. Those that set a parameter come from its declaration."""

import argparse
import codecs
from typing import Any, NoReturn

from fastgbdt import __version__
from fastgbdt.errors import ParameterError
from fastgbdt.model import Task
from fastgbdt.params import TASK_PARAMS, Parameter, declared

NO_FLAG = {"warm_start"}  # a command has no earlier fit to go on from


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {' '.join(message.splitlines())} (see --help)\n")


def make_parser() -> Parser:
    parser = Parser(prog="fastgbdt", description="Gradient-boosted trees on CSV and Parquet files.")
    parser.add_argument("--version", action="version", version=f"fastgbdt {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, text: str, *files: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text)
        helps = {"model": "A model file.", "data": "A CSV or Parquet file."}
        for file in files:
            sub.add_argument(file, help=helps[file])
        return sub

    train = command("train", "Fit a model, score it and save it.", "data")
    _add_roles(train)
    _add_training(train)
    predict = command("predict", "Write a prediction for each row.", "model", "data")
    predict.add_argument(
        "-o", "--output", metavar="FILE", help="CSV, or Parquet if named so. Default: stdout."
    )
    _add_columns(predict, "--keep", "Columns to copy to the output, such as an id.")
    evaluate = command("evaluate", "Score a model on rows with known targets.", "model", "data")
    _add_roles(evaluate)
    command("describe", "Summarise a model.", "model")

    for sub in (train, predict, evaluate):
        _add_reading(sub.add_argument_group("Reading text"))
    parameters = _parameters()
    groups = dict.fromkeys(each[0].group for each in parameters.values())
    sections = {group: train.add_argument_group(group) for group in groups}
    for variants in parameters.values():
        _add_parameter(sections[variants[0].group], variants)
    for sub in (predict, evaluate):
        _add_parameter(sub, parameters["n_jobs"])
    return parser


def _add_columns(parser: Any, flag: str, text: str, **options: Any) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="COLUMNS", help=text, **options)


def _add_roles(parser: argparse.ArgumentParser) -> None:
    _add_columns(
        parser, "--target", "The column to predict; several for regression.", required=True
    )
    parser.add_argument("--weight", metavar="COLUMN", help="The column of row weights.")
    parser.add_argument("--query", metavar="COLUMN", help="For ranking: the column of query ids.")


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="The model file.")
    parser.add_argument("--task", choices=TASK_PARAMS, help="Default: inferred from the target.")
    _add_columns(parser, "--ignore", "Columns that are not features, such as an id.")
    scored = parser.add_mutually_exclusive_group()
    scored.add_argument(
        "--holdout",
        type=float,
        default=0.2,
        metavar="SHARE",
        help="The share of rows on which a trial fit of the others is scored, before the fit on "
        "all rows. 0 skips the trial. Default: 0.2.",
    )
    scored.add_argument("--test", metavar="FILE", help="Score the model on this file instead.")


def _add_reading(group: Any) -> None:
    group.add_argument("--encoding", type=_encoding, default="utf-8-sig", help="Default: UTF-8.")
    group.add_argument("--separator", help="What parts the fields. Default: detected.")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="Settles 1.234, 1,234."
    )
    group.add_argument(
        "--date-order",
        choices=["day-first", "month-first", "year-first"],
        help="Settles 01/02/2024 and 24-01-31.",
    )
    group.add_argument(
        "--missing",
        action="append",
        default=[],
        metavar="TEXT",
        help="A further spelling of a missing value, in every column. May be repeated.",
    )


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown text encoding {name!r}") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


def _parameters() -> dict[str, list[Parameter]]:
    """Each parameter's distinct declarations: `loss` has one for each task."""
    found: dict[str, list[Parameter]] = {}
    for kind in TASK_PARAMS.values():
        for parameter in declared(kind):
            if parameter.name not in NO_FLAG and parameter not in found.get(parameter.name, []):
                found.setdefault(parameter.name, []).append(parameter)
    return found


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_parameter(parser: Any, variants: list[Parameter]) -> None:
    first = variants[0]
    values = " Or ".join(f"{each.domain.text}; default {each.default}." for each in variants)
    is_switch = all(first.domain.holds(value) for value in (True, False))
    parser.add_argument(
        flag_of(first.name),
        metavar="VALUE",
        help=f"{first.help} Takes {values}".replace("%", "%%"),
        **({"nargs": "?", "const": "true"} if is_switch else {}),
    )


def given_parameters(options: argparse.Namespace, task: Task) -> dict[str, Any]:
    """The parameters that were set by flags. Raises ParameterError if one does not fit `task`."""
    own = {parameter.name: parameter for parameter in declared(TASK_PARAMS[task])}
    values = {}
    for name in _parameters():
        if (text := getattr(options, name, None)) is None:
            continue
        if name not in own:
            raise ParameterError(f"{flag_of(name)} does not apply to {task}. See --task.")
        # A column's name is text, whatever it looks like.
        is_name = name in ("categorical_features", "offset_column")
        values[name] = text if is_name else own[name].parse(text)
    return values

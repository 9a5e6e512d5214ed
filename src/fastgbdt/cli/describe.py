"""`fastgbdt describe`."""

from argparse import Namespace

from fastgbdt.estimators.loaded import load


def run(options: Namespace) -> None:
    print(load(options.model).describe())

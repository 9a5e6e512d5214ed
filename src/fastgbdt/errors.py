"""The errors that fastgbdt raises on purpose."""

import importlib
from types import ModuleType


class FastGBDTError(Exception):
    """Base of every error that names a mistake of the caller's."""


class DataError(FastGBDTError, ValueError):
    """The table, target or weights cannot be used as given."""


class ParameterError(FastGBDTError, ValueError):
    """A setting is out of range, or cannot take effect."""


class ModelFileError(FastGBDTError, ValueError):
    """A model file is damaged, foreign or too new."""


class ExportError(FastGBDTError, ValueError):
    """The target format cannot express this model."""


class WorkerLostError(FastGBDTError, RuntimeError):
    """A machine in a fit stopped answering."""


class MissingExtraError(FastGBDTError, ImportError):
    """A feature needs an optional dependency."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This feature needs {module.partition('.')[0]}. Install the {extra} extra: "
            f"pip install '.[{extra}]' in a clone, or else pip install 'fastgbdt[{extra}]'"
        ) from error

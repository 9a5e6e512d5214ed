"""A package's public names, imported when they are first used."""

import importlib
from collections.abc import Callable
from typing import Any


def defer(
    package: dict[str, Any], homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Its `__getattr__` and `__dir__`, from its globals and the module that holds each name."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        home = importlib.import_module(homes[name])
        # Importing a submodule has just bound its name in the package.
        return package[name] if name in package else getattr(home, name)

    def names() -> list[str]:
        return [*{*package, *package["__all__"]}]

    return find, names

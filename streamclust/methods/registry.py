"""Find a method's record by its name."""

import importlib
from collections.abc import Callable

from streamclust.methods.method import Method
from streamclust.options.method_table import METHOD_MODULES


def method_named(name: str) -> Method:
    method: Method = importlib.import_module(METHOD_MODULES[name]).METHOD
    return method


def names_of_methods(condition: Callable[[Method], bool]) -> list[str]:
    """This imports every method, which is slow, so it is for the advice in an error."""
    return [name for name in METHOD_MODULES if condition(method_named(name))]

"""Keywords that several functions share, written once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar, get_args

P = ParamSpec("P")
T = TypeVar("T")


def with_shared_keywords(function: Callable[P, T]) -> Callable[P, T]:
    """Spells out a last parameter `**flags: Unpack[SomeTypedDict]`, for help, for typer and to refuse other names."""
    signature = inspect.signature(function)
    *own, shared = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in get_args(shared.annotation)[0].__annotations__.items()
    ]
    signature = signature.replace(parameters=[*own, *keywords])

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if unknown := sorted(kwargs.keys() - signature.parameters.keys()):
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")
        return function(*args, **kwargs)

    checked.__dict__["__signature__"] = signature
    return checked

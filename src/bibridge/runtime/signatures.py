"""Keywords that several functions share, written once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar, get_args

from bibridge.runtime.shortages import memory_explained

P = ParamSpec("P")
T = TypeVar("T")


class Help(NamedTuple):
    """In `Annotated`, it describes a parameter as a flag of the command line."""

    text: str
    default: object = None
    """What leaving it out means, where the signature does not say."""
    value: str | None = None
    """What stands for its value in the usage."""
    flag: str | None = None
    """Its spelling, if that is not the parameter's."""


def spelled_out(function: Callable) -> inspect.Signature:
    """With a parameter for each key of a last `**flags: Unpack[SomeTypedDict]`."""
    signature = inspect.signature(function)
    *own, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    shared = [
        inspect.Parameter(name, last.KEYWORD_ONLY, default=..., annotation=annotation)
        for name, annotation in get_args(last.annotation)[0].__annotations__.items()
    ]
    return signature.replace(parameters=[*own, *shared])


def entry_point(function: Callable[P, T]) -> Callable[P, T]:
    """For a public job. `help` shows its shared keywords, others are refused, and a lack of memory is explained."""
    signature = spelled_out(function)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        if unknown := sorted(kwargs.keys() - signature.parameters.keys()):
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}")
        with memory_explained():
            return function(*args, **kwargs)

    checked.__dict__["__signature__"] = signature
    return checked

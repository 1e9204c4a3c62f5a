"""A property that is computed once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Kept(Generic[Value]):
    """Like `cached_property`, whose one lock for all objects before Python 3.12 stalls threads and forks."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, owner: object, _: type) -> Value:
        if owner is None:
            raise AttributeError(f"{self._compute.__name__} belongs to an object, not to its class")
        value = vars(owner)[self._compute.__name__] = self._compute(owner)
        return value

"""The processes that run one program together, each on its own part of the input."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple


class Hosts(NamedTuple):
    """This process's ``rank``, and two operations. The default is a single process.

    ``gather`` returns every host's value, by rank. Inside ``work_locally()``, no call waits for
    another host.
    """

    rank: int = 0
    gather: Callable[[Any], list[Any]] = lambda value: [value]
    work_locally: Callable[[], AbstractContextManager[Any]] = nullcontext


HOSTS = ContextVar("hosts", default=Hosts())  # noqa: B039  (it is immutable)

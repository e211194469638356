"""A user's functions and optimisers, of which a file keeps only the names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn


@dataclass(frozen=True)
class OwnCode:
    """Stands, in a loaded model, for code that only its training needed."""

    label: str

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(f"A model file holds no code: give {self.label} again with set_params.")

    init = update = __call__


def replace_code_with_names(value: Any) -> Any:
    """Return ``value``, with each function or optax optimiser in it as an :class:`OwnCode`."""
    if isinstance(value, OwnCode):
        return value
    if callable(value):
        return OwnCode(getattr(value, "__name__", type(value).__name__))
    if hasattr(value, "init") and hasattr(value, "update"):
        return OwnCode("the optimiser")
    if isinstance(value, Mapping):
        return {key: replace_code_with_names(item) for key, item in value.items()}
    return tuple(map(replace_code_with_names, value)) if type(value) is tuple else value

"""A method's settings: a preset, changed by the parameters that a user gives."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from dpsc_core.validation import check_choice


@dataclasses.dataclass(frozen=True)
class BaseSettings:
    """Frozen settings, which check themselves when made. A field may hold further settings."""

    def values(self) -> dict[str, Any]:
        """Return every setting by name, nested ones too."""
        found: dict[str, Any] = {}
        for name, value in vars(self).items():
            found |= value.values() if isinstance(value, BaseSettings) else {name: value}
        return found

    def with_changes(self, **changes: Any) -> Self:
        """Return a checked copy; ``changes`` may name the fields of nested settings too."""
        for name, value in vars(self).items():
            if isinstance(value, BaseSettings):
                inner = {key: changes.pop(key) for key in value.values() if key in changes}
                changes[name] = changes.get(name, value).with_changes(**inner)
        return dataclasses.replace(self, **changes)


def resolve_settings[S: BaseSettings](presets: Mapping[str, S], parameters: Mapping[str, Any]) -> S:
    """Return an estimator's preset, with each of its ``parameters`` that is not None put in."""
    preset = parameters["preset"]
    if not isinstance(preset, type(presets["default"])):
        check_choice("preset", preset, presets)
        preset = presets[preset]
    given = {name: parameters.get(name) for name in preset.values()}
    return preset.with_changes(**{name: v for name, v in given.items() if v is not None})

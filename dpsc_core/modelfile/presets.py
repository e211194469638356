"""DPSC's presets in earlier releases, under which their checkpoints resume.

Each is given as its changes to the default settings.
"""

from typing import Any

_PAPER_1 = {
    "bandwidth": 2.0,
    "ridge": 1.0,
    "normalised": False,
    "neighbour_term": False,
    "decode_expressed": True,
    "jitter": 0.0,
    "closed_form_start": False,
    "pretraining_steps": 2000,
    "steps": 120,
    "batch_size": None,
    "dense_rows": None,
    "self_training": False,
    "paper_affinity": True,
}
_PAPER_2 = _PAPER_1 | {
    "self_expression_weight": 75.0,
    "ridge": 1 / 75,
    "layers": ((15, 3),),
    "pretraining_steps": 500,
    "steps": 30,
    "self_training": True,
    "kept_share": 0.12,
    "subspace_size": 12,
    "affinity_power": 8.0,
}
_OBJECTS_2 = _PAPER_2 | {"bandwidth": 3.0, "kept_share": 0.04}
PRESETS_BY_FORMAT: dict[int, dict[str, dict[str, Any]]] = {
    1: {"default": {"neighbour_term": True, "steps": 8}, "paper": _PAPER_1},
    2: {
        "paper": _PAPER_2,
        "paper-coil20": _OBJECTS_2 | {"steps": 60},
        "paper-coil100": _OBJECTS_2
        | {"layers": ((50, 5),), "self_expression_weight": 15.0, "ridge": 1 / 15, "steps": 120},
        "paper-faces": _PAPER_2
        | {"steps": 100, "kept_share": 0.4, "subspace_size": 20, "affinity_power": 4.0},
    },
}

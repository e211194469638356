"""Noticing an id or a label that is stacked onto an end of columns that have no names."""

from collections.abc import Callable

import numpy as np

from dpsc_core.readers.dataset import ReadError

MIN_ROWS = 8  # fewer rows fall into any pattern by chance
REFERENCE_COLUMNS = 50


def screen_ends(
    column: Callable[[int], np.ndarray], used: list[int], kept: list[int]
) -> dict[int, str]:
    """Return the end columns that count the rows. Stop at one that may be a label."""
    left_out: dict[int, str] = {}
    for j in sorted({used[0], used[-1]} - set(kept)) if len(used) > 1 else ():
        levels, counts = _count_levels(column(j))
        if counts.sum() < MIN_ROWS or len(levels) < 2 or not is_whole(levels):
            continue
        span = float(levels[-1]) - float(levels[0]) + 1
        if counts.max() == 1:
            left_out |= {j: "it counts the rows"} if span <= 1.2 * len(levels) else {}
        elif span <= len(levels) + 1:
            others = [
                _count_levels(column(k))[0]
                for k in used[:: len(used) // REFERENCE_COLUMNS + 1]
                if k != j
            ]
            few = 3 * len(levels) <= np.median([len(other) for other in others])
            balanced = counts.min() >= max(MIN_ROWS, counts.max() / 2)
            own_scale = np.mean([levels[-1] in other[-1:] for other in others]) < 0.1
            # In a sparse table, a column of rare counts has few values by chance.
            if (few and counts.max() < 0.9 * counts.sum()) or (balanced and own_scale):
                raise ReadError(
                    f"column {j + 1} may be a label: it holds only {len(levels)} different whole "
                    f"numbers, unlike the others. Say so with --labels {j + 1} or "
                    f"--ignore {j + 1}; if it is a measurement, --keep {j + 1}."
                )
    return left_out


def is_whole(values: np.ndarray) -> bool:
    return not (values > np.floor(values)).any()


def _count_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(values[values == values], return_counts=True)

"""Filling a row's missing values from the rows that are most like it in its other cells."""

import numpy as np

from dpsc_core.runtime.blocks import split_rows

NEIGHBOURS = 7
MAX_DONORS, MIN_DONORS = 1000, 50
DONOR_VALUES = 2**18


def choose_donors(sample: np.ndarray) -> np.ndarray:
    """Return some of the scaled rows ``sample``, with their own missing values filled."""
    count = np.clip(DONOR_VALUES // sample.shape[1], MIN_DONORS, MAX_DONORS)
    donors = sample[:: -(-len(sample) // count)].copy()
    is_missing = np.isnan(donors)
    means = np.nansum(donors, axis=0) / (~is_missing).sum(axis=0).clip(1)
    rough = np.where(is_missing, means, donors).astype(np.float32)
    for _ in range(2):
        rough = impute_missing(donors.copy(), rough, own=True)
    return rough


def impute_missing(rows: np.ndarray, donors: np.ndarray, own: bool = False) -> np.ndarray:
    """Fill ``rows`` in place. With ``own`` they are the donors, and none gives to itself.

    A median stays within one cluster where the donors are of two, and a mean would bridge them.
    """
    incomplete = np.flatnonzero(np.isnan(rows).any(axis=1))
    count = min(NEIGHBOURS, len(donors))
    for block in split_rows(len(incomplete), len(donors) + count * rows.shape[1]):
        indices = incomplete[block]
        is_missing, exact = np.isnan(rows[indices]), donors.astype(float)
        distances = ~is_missing @ np.square(exact).T - 2 * np.nan_to_num(rows[indices]) @ exact.T
        if own:
            distances[np.arange(len(indices)), indices] = np.inf
        nearest = np.argsort(distances.round(9), axis=1, kind="stable")[:, :count]
        rows[indices] = np.where(
            is_missing, np.sort(donors[nearest], axis=1)[:, count // 2], rows[indices]
        )
    return rows

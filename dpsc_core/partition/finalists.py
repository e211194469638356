"""Features of whole partitions, which the features of their clusters cannot express."""

from typing import Any, NamedTuple

import numpy as np

from dpsc_core.graph.labels import compute_cut_weight
from dpsc_core.partition.agreement import compute_adjusted_rand_indices
from dpsc_core.partition.atoms import AtomSet
from dpsc_core.partition.candidates import GENERATORS, Candidate
from dpsc_core.partition.condensed import stack_partitions
from dpsc_core.partition.evidence import MEAN
from dpsc_core.partition.features import FeatureExtractor
from dpsc_core.partition.subspaces import CodingRates


class FinalistFeatures(NamedTuple):
    """All that the scorer reads about some partitions of the same rows."""

    clusters: list[np.ndarray]
    """For each partition, the features of its clusters."""
    partitions: np.ndarray
    agreements: np.ndarray
    """The adjusted Rand index of each pair of partitions."""


def describe_finalists(
    finalists: list[Candidate], atoms: AtomSet, extractor: FeatureExtractor, rates: CodingRates
) -> FinalistFeatures:
    """Return the features of ``finalists``."""
    graph = atoms.graphs[MEAN].shared
    degrees = graph.sum(axis=1)
    total = max(degrees.sum(), 1e-9)

    def describe(finalist: Candidate) -> list[Any]:
        shares = np.bincount(finalist.labels, atoms.sizes) / len(atoms.labels)
        volumes = np.bincount(finalist.labels, degrees) / total
        relative_sizes = np.log(shares * len(shares))
        inside, expected = 1 - compute_cut_weight(graph, finalist.labels) / total, volumes @ volumes
        return [
            *(np.log(len(shares)), shares @ relative_sizes, relative_sizes.min(), shares.max()),
            *(inside - expected, inside - expected / 2, inside - 3 * expected),  # modularities
            *(generator == finalist.generator for generator in GENERATORS),
            *(index == min(finalist.graph_index, MEAN + 1) for index in range(MEAN + 2)),
        ]

    labellings = [finalist.labels for finalist in finalists]
    counts = np.array([finalist.cluster_count for finalist in finalists])
    coding_rates = np.array([rates.measure_partition(labels) for labels in labellings])
    # The rate falls with each further cluster, so it is compared among equal counts.
    is_peer = counts[:, None] == counts
    excess = coding_rates - np.where(is_peer, coding_rates, np.inf).min(axis=1)
    clusters = np.split(extractor.extract(stack_partitions(labellings)), counts.cumsum()[:-1])
    # The mean log volume is a Gaussian mixture's loss.
    volume_column = extractor.names.index("0 log volume")
    volumes = np.array([rows[:, 0] @ rows[:, volume_column] for rows in clusters])
    return FinalistFeatures(
        clusters,
        np.column_stack(
            [
                [describe(finalist) for finalist in finalists],
                np.arcsinh([excess, coding_rates - coding_rates.min()]).T,
                excess / (is_peer @ excess / is_peer.sum(axis=1) + 1e-6),
                volumes - volumes.min(),
            ]
        ),
        compute_adjusted_rand_indices(labellings, atoms.sizes),
    )

"""Operations on cluster labels: grouping rows, contracting a graph, and votes along its edges."""

import numpy as np
from scipy import sparse

from dpsc_core.graph.edges import compute_reciprocals


def sum_weights_by_cluster(edges: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Sum each row's edges by the cluster they lead to: ``(n, n_clusters)``."""
    k = int(labels.max()) + 1
    # Renaming the columns first, through small labels, keeps the product within the cache.
    columns = _downcast_labels(labels).take(edges.indices).astype(edges.indices.dtype)
    renamed = sparse.csr_array((edges.data, columns, edges.indptr), shape=(edges.shape[0], k))
    return renamed @ encode_one_hot(np.arange(k))


def contract_graph(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """Return the graph whose nodes are the clusters, with the sums of their rows' edges."""
    return encode_one_hot(labels).T.tocsr() @ sum_weights_by_cluster(graph, labels)


def mark_cut_edges(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Mark the stored edges whose ends are in different clusters."""
    labels = _downcast_labels(labels)
    return np.repeat(labels, np.diff(graph.indptr)) != labels.take(graph.indices)


def drop_cut_edges(graph: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """Drop the edges between groups."""
    kept = graph.copy()
    kept.data *= ~mark_cut_edges(graph, groups)
    kept.eliminate_zeros()
    return kept


def compute_cut_weight(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the weight of the edges between clusters."""
    return float(graph.data @ mark_cut_edges(graph, labels))


def encode_one_hot(labels: np.ndarray) -> sparse.csr_array:
    """Return the one-hot form of ``labels``."""
    n = len(labels)
    columns, starts = labels.astype(np.int32), np.arange(n + 1, dtype=np.int32)
    return sparse.csr_array((np.ones(n, np.float32), columns, starts), (n, labels.max() + 1))


def list_members(labels: np.ndarray) -> list[np.ndarray]:
    """Return the row numbers of each cluster, in ascending order."""
    return np.split(
        np.argsort(_downcast_labels(labels), kind="stable"), np.cumsum(np.bincount(labels))[:-1]
    )


def compact_labels(labels: np.ndarray) -> np.ndarray:
    """Number the labels that are in use from 0, in their order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def find_row_maxima(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and the value of each row's largest entry; -1 and 0 for an empty row."""
    lengths = np.diff(matrix.indptr)
    columns, values = np.full(len(lengths), -1), np.zeros(len(lengths), matrix.dtype)
    if matrix.nnz:
        filled, starts = lengths > 0, matrix.indptr[:-1][lengths > 0]
        values[filled] = np.maximum.reduceat(matrix.data, starts)
        largest = matrix.data == np.repeat(values, lengths)
        columns[filled] = np.minimum.reduceat(np.where(largest, matrix.indices, 2**31 - 1), starts)
    return columns, values


def tally_votes(
    edges: sparse.csr_array, labels: np.ndarray, chosen: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Let each row's ``edges`` to labelled rows vote; return the winners and their margins.

    A margin is the winner's share of the votes less the runner-up's, from 0 to 1.
    With ``chosen``, it is the margin of those clusters, whether they win or not.
    """
    votes = sum_weights_by_cluster(edges, labels)
    totals, neighbours = (
        votes.sum(axis=1),
        np.repeat(np.arange(votes.shape[0]), np.diff(votes.indptr)),
    )
    winners = find_row_maxima(votes)[0].clip(0) if chosen is None else chosen
    won = votes.indices == winners[neighbours]
    share = np.bincount(neighbours, votes.data * won, len(totals)).astype(votes.dtype)
    votes.data[won] = 0
    return winners, np.clip((share - find_row_maxima(votes)[1]) * compute_reciprocals(totals), 0, 1)


def _downcast_labels(labels: np.ndarray) -> np.ndarray:
    """Return ``labels`` in the fewest bytes, which NumPy looks up and sorts the fastest."""
    return labels.astype(np.min_scalar_type(labels.max(initial=0)))

"""Choosing disjoint nodes of a scored tree by dynamic programming."""

import heapq

import numpy as np


def select_clusters(
    children: np.ndarray, values: np.ndarray, min_count: int, max_count: int
) -> list[int]:
    """Return from ``min_count`` to ``max_count`` disjoint nodes with the highest sum of ``values``.

    Nodes are numbered as in a ``Tree``. One whose value is -inf is never selected, and if too few
    others remain the list is empty.
    """
    leaf_count = len(children) + 1
    # totals[node][j] is the best sum of j nodes in that subtree.
    totals = [np.array([0, value]) for value in values[:leaf_count]]
    for node, (left, right) in enumerate(children.tolist(), leaf_count):
        short, long = sorted((totals[left], totals[right]), key=len)
        best = np.full(len(short) + len(long) - 1, -np.inf)
        for count, total in enumerate(short):
            np.maximum(
                best[count : count + len(long)], long + total, out=best[count : count + len(long)]
            )
        best[1] = max(best[1], values[node])
        totals.append(best[: max_count + 1])
    if not np.isfinite(allowed := totals[-1][min_count:]).any():
        return []
    selected, pending = [], [(len(values) - 1, min_count + int(allowed.argmax()))]
    while pending:
        node, count = pending.pop()
        if count == 1 and totals[node][1] == values[node]:
            selected.append(node)
        elif count:
            left, right = children[node - leaf_count]
            splits = np.arange(
                max(0, count - len(totals[right]) + 1), min(count + 1, len(totals[left]))
            )
            split = splits[(totals[left][splits] + totals[right][count - splits]).argmax()]
            pending += [(left, split), (right, count - split)]
    return selected


def compute_best_totals(children: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the highest sum of ``values`` of disjoint nodes in its subtree."""
    totals = values.clip(0).tolist()
    for node, (left, right) in enumerate(children.tolist(), len(children) + 1):
        totals[node] = max(totals[node], totals[left] + totals[right])
    return np.array(totals)


def select_any_clusters(children: np.ndarray, values: np.ndarray) -> list[int]:
    """Return the disjoint nodes below the root with the highest sum of ``values``."""
    totals, selected = compute_best_totals(children, values), []
    pending = children[-1:].ravel().tolist()
    while pending:
        if totals[node := pending.pop()] == values[node]:
            selected.append(node)
        elif node > len(children):
            pending += children[node - len(children) - 1].tolist()
    return selected


def order_splits(children: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Return the merges from the root down, each time the available one of highest priority."""
    leaf_count, order = len(children) + 1, []
    heap = [(0.0, len(children) - 1)] if len(children) else []
    while heap:
        order.append(heapq.heappop(heap)[1])
        for merge in children[order[-1]] - leaf_count:
            if merge >= 0:
                heapq.heappush(heap, (-priorities[merge], merge))
    return np.array(order, np.intp)

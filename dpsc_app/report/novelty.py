"""Groups in a batch that the fit hardly had: a new kind of defect, or of customer.

Such rows are often no outliers, as each lies near some fitted row. But they lie nearer to each
other. So batch and fitted rows go into one hierarchy, which is scanned (Kulldorff, 1997) for
branches with far fewer fitted rows than their clusters have elsewhere.
"""

import numpy as np

RARER = 20  # the odds of a fitted row in a new group, against those in the rest of its cluster
FALSE_ALARMS = 0.05  # a bound on the chance of any group, in a batch like the fit


def find_new_branches(linkage: np.ndarray, labels: np.ndarray, n_new: int) -> list[np.ndarray]:
    """Return the rows of each such branch, the surest first.

    The first ``n_new`` of the rows that ``linkage`` joins are the batch. ``labels`` are all rows'
    clusters, so that a cluster which has only grown is not new.
    """
    n, is_new = len(labels), np.arange(len(labels)) < n_new
    usual = ((np.bincount(labels, is_new) + 0.5) / (np.bincount(labels) + 1))[labels]
    # Each row's log likelihood ratio, and then each branch's sum of them.
    scores = (is_new * np.log(RARER) - np.log1p((RARER - 1) * usual)).tolist()
    children = linkage[:, :2].astype(np.intp).tolist()
    price = float(np.log(n / FALSE_ALARMS))
    best = [0.0] * n  # the most that groups within a branch gain, after each pays the price
    for left, right in children:
        scores.append(scores[left] + scores[right])
        best.append(max(scores[-1] - price, best[left] + best[right]))

    groups, pending = {}, [2 * n - 2]
    while pending:
        node = pending.pop()
        if best[node] > 0 and best[node] == scores[node] - price:
            groups[best[node], node] = _list_leaves(node, children)
        elif best[node] > 0:
            pending += children[node - n]
    return [groups[key] for key in sorted(groups, reverse=True)]


def _list_leaves(node: int, children: list[list[int]]) -> np.ndarray:
    n, nodes = len(children) + 1, [node]
    for each in nodes:
        nodes += children[each - n] if each >= n else []
    return np.array([each for each in nodes if each < n])

"""The search for the best-scoring partition, in two rounds.

The first takes the best clusters of each tree. The second compares those proposals, as whole
partitions, with flat candidates that have the leading proposals' cluster counts.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from dpsc_core.graph.labels import compact_labels, drop_cut_edges, encode_one_hot
from dpsc_core.graph.propagation import fill_labels
from dpsc_core.partition.agreement import find_consensus
from dpsc_core.partition.atoms import coarsen_rows
from dpsc_core.partition.candidates import Candidate, fit_subspaces, generate_partitions, label_rows
from dpsc_core.partition.condensed import condense_hierarchy, stack_trees
from dpsc_core.partition.constraints import (
    UNBOUNDED,
    UNCONSTRAINED,
    Constraints,
    assign_with_min_size,
)
from dpsc_core.partition.evidence import MEAN, NARROW, PRIMARY, Evidence, build_graph_set
from dpsc_core.partition.features import FeatureExtractor
from dpsc_core.partition.finalists import FinalistFeatures, describe_finalists
from dpsc_core.partition.hierarchy import Hierarchy, agglomerate, convert_to_merges
from dpsc_core.partition.scorer import Scorer
from dpsc_core.partition.selection import (
    compute_best_totals,
    order_splits,
    select_any_clusters,
    select_clusters,
)
from dpsc_core.partition.subspaces import CodingRates
from dpsc_core.partition.trees import compute_leaf_sizes, fill_atom_labels, generate_trees
from dpsc_core.runtime.blocks import sample_rows

RUNNER_UP_COUNT = 8
SCORE_ERROR = 0.1  # about how far a score is from the true index, on new data
# With an unknown count, a cluster's score times these powers of its size proposes other scales.
SIZE_EXPONENTS = (0.4, -0.25, -0.5)
CODED_ROWS_PER_CLUSTER = 170


class Selection(NamedTuple):
    """The best labels, the next best, and with an unknown count the score of each, best first."""

    labels: np.ndarray
    runners_up: list[np.ndarray]
    count_scores: dict[int, float]


class CandidateSearch:
    """The candidates for ``cluster_count`` clusters or, if that is 0, for any allowed number."""

    def __init__(
        self,
        evidence: Evidence,
        cluster_count: int,
        rng: np.random.Generator,
        constraints: Constraints = UNCONSTRAINED,
    ) -> None:
        self.cluster_count, min_count = cluster_count, cluster_count or constraints.min_count
        self.atoms = coarsen_rows(build_graph_set(evidence, rng), min_count)
        self.trees = generate_trees(self.atoms, min_count, rng)
        self.extractor = FeatureExtractor(self.atoms, self.trees)
        self._constraints = constraints
        self._atom_constraints = constraints.merge_rows(self.atoms.labels)
        self._atom_shares = constraints.compute_shares(self.atoms.labels)

    def select_partition(self, scorer: Scorer, rng: np.random.Generator) -> Selection:
        """Return the partition with the highest expected agreement with the classes.

        The scores give each finalist a probability of being the best, so where they are close that
        is the finalists' consensus, with the count of the first.
        """
        single = np.zeros(len(self.atoms.labels), np.intp)
        if not (generated := self.generate_finalists(scorer, self.cluster_count, rng)):
            return Selection(single, [], {} if self.cluster_count else {1: 1.0})
        finalists, features = generated
        indices, null_probability = scorer.score_partitions(features, self.cluster_count)
        order = np.argsort(-indices, kind="stable")
        best, *others = (finalists[index] for index in order)
        runners_up = [other.labels[self.atoms.labels] for other in others[:RUNNER_UP_COUNT]]
        probabilities = softmax(indices / SCORE_ERROR)
        consensus = find_consensus([f.labels for f in finalists], probabilities, self.atoms.sizes)
        labels = label_rows(self.atoms, best._replace(labels=consensus))
        if not self._constraints.allows_sizes(labels):
            labels = best.labels[self.atoms.labels]
        if self.cluster_count:
            return Selection(labels, runners_up, {})
        # One cluster has an index of 1 if the rows have no clusters, and otherwise of 0.
        scores = {1: null_probability} if self._constraints.min_count == 1 else {}
        prior = 1 - scores.get(1, 0)
        scores |= {finalists[i].cluster_count: prior * indices[i].clip(0, 1) for i in order[::-1]}
        counts = sorted(scores, key=lambda count: (-scores[count], count != best.cluster_count))
        labels = single if counts[0] == 1 else labels
        return Selection(labels, runners_up, {count: float(scores[count]) for count in counts})

    def generate_finalists(
        self, scorer: Scorer, cluster_count: int, rng: np.random.Generator
    ) -> tuple[list[Candidate], FinalistFeatures] | None:
        """Return partitions with at least two clusters and their features, if there are any."""
        if cluster_count == 1:
            return None
        shares = self.extractor.tree_features[:, 0]
        values = shares * scorer.score_clusters(self.extractor.tree_features, cluster_count)
        if self._constraints.min_share:
            nodes = stack_trees([candidate.tree for candidate in self.trees.candidates])
            values[~self._constraints.is_large_enough(nodes.sum_atoms(self._atom_shares))] = -np.inf
        finalists = self._propose_partitions(values, cluster_count)
        start = finalists[0].labels if finalists else None
        counts = [
            finalists[0].cluster_count
            if finalists
            else cluster_count or self._constraints.min_count
        ]
        if counts == [1]:
            return None
        for exponent in SIZE_EXPONENTS if finalists and not cluster_count else ():
            [proposal] = self._propose_partitions(values * shares**exponent, 0, limit=1)
            if proposal.cluster_count not in counts:
                finalists.append(proposal)
                counts.append(proposal.cluster_count)
        finalists += generate_partitions(self.atoms, self.trees.spectrum, counts, start, rng)

        atom_labels, points = self.atoms.labels, self.atoms.rows.spaces[PRIMARY].points
        sample = sample_rows(len(points), CODED_ROWS_PER_CLUSTER * max(counts[0], 5), rng)
        rates = CodingRates(points[sample], atom_labels[sample], len(self.atoms.sizes))
        if self.atoms.rows.subspaces:
            peers = [finalist for finalist in finalists if finalist.cluster_count == counts[0]]
            finalists += fit_subspaces(self.atoms, peers, rates, rng)
        centroids, constraints = self.atoms.centroids[PRIMARY], self._atom_constraints
        finalists = [
            finalist._replace(labels=assign_with_min_size(finalist.labels, centroids, constraints))
            for finalist in finalists
        ]
        return finalists, describe_finalists(finalists, self.atoms, self.extractor, rates)

    def build_hierarchy(self, scorer: Scorer, labels: np.ndarray) -> Hierarchy:
        """Return a tree that has each cluster of the rows' ``labels`` as a node.

        From the root, the splits between clusters come first. Among the available splits, the next
        is the one whose parts score best, with a preference for large clusters. A row whose label
        is not that of most of its atom has the leaf -1.
        """
        atoms, graph = self.atoms, self.atoms.graphs[MEAN]
        majority = (
            (encode_one_hot(atoms.labels).T @ encode_one_hot(labels)).toarray().argmax(axis=1)
        )
        groups, centroids = compact_labels(majority), atoms.centroids[PRIMARY]
        min_size = self._constraints.min_share * len(labels)
        separated_size, usual_size = compute_leaf_sizes(len(labels), 1)
        tree = condense_hierarchy(
            agglomerate(graph.shared, centroids, atoms.sizes, within=groups),
            atoms.graphs[NARROW].balanced,
            self._atom_shares * len(labels) if min_size else atoms.sizes,
            (max(separated_size, min_size), usual_size),
            required_merges=groups.max(),
        )
        leaves = fill_labels(drop_cut_edges(graph.balanced, groups), tree.leaves, centroids, groups)
        features = self.extractor.extract(stack_trees([tree._replace(leaves=leaves)]))
        shares, children = features[:, 0], tree.children
        attainable = compute_best_totals(children, shares * scorer.score_clusters(features, 0))
        parent_shares = shares[len(children) + 1 :]
        part_scores = attainable[children].sum(axis=1) / parent_shares
        # Under 1. A small cluster with distinct parts precedes a large one without any.
        priorities = np.sqrt(parent_shares) * part_scores**2
        priorities[len(children) - groups.max() :] += 1
        merges = convert_to_merges(children)[order_splits(children, priorities)[::-1]]
        row_leaves = np.where(labels == majority[atoms.labels], leaves[atoms.labels], -1)
        return Hierarchy(row_leaves, merges, np.zeros(len(merges)))

    def _propose_partitions(
        self, values: np.ndarray, cluster_count: int, limit: int | None = None
    ) -> list[Candidate]:
        """Return each tree's disjoint nodes with the highest sum of ``values``, best tree first."""
        offsets = np.cumsum([candidate.tree.node_count for candidate in self.trees.candidates])
        low = cluster_count or max(self._constraints.min_count, 2)
        high, selections = cluster_count or self._constraints.max_count, []
        for candidate, own in zip(self.trees.candidates, np.split(values, offsets), strict=False):
            if (low, high) == (2, UNBOUNDED):  # which takes linear time
                nodes = select_any_clusters(candidate.tree.children, own)
            else:
                nodes = select_clusters(candidate.tree.children, own, low, high)
            if len(nodes) > 1:
                selections.append((own[nodes].sum(), nodes, candidate))
        selections.sort(key=lambda selection: -selection[0])
        return [
            Candidate(
                fill_atom_labels(self.atoms, tree.label_atoms(nodes), index), generator, index
            )
            for _, nodes, (tree, generator, index) in selections[:limit]
        ]

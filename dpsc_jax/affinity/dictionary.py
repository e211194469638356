"""Assigning rows to clusters by coding their latents over labelled ones."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dpsc_core.estimator import Votes
from dpsc_core.graph.edges import Edges, compute_edge_lengths
from dpsc_core.graph.index import InvertedFile
from dpsc_core.graph.labels import tally_votes
from dpsc_core.graph.search import HOST_SEARCHER
from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.partition.outlier_scores import compute_log_knn_distances
from dpsc_jax.devices import fetch, has_accelerator
from dpsc_jax.numerics import Array
from dpsc_jax.search import select_searcher
from dpsc_jax.self_expression import relative_ridge, ridge_inverse

VOTER_COUNT = 25
VOTING_RIDGE = 100.0  # large, so that the largest coefficients are the nearest rows
GRAM_ROWS = 20_000
ROUNDING_TOLERANCE = 1e-10  # the squared distance that rounding can put between a row and itself


class Dictionary(NamedTuple):
    """Labelled unit latents ``(m, d)``, and the (ZᵀZ + λI)⁻¹ that codes others over them."""

    latents: np.ndarray
    labels: np.ndarray
    inverse: np.ndarray
    inverted_file: InvertedFile | None = None
    """If given, a latent is coded only over the rows near it."""
    points: np.ndarray | None = None
    """A table's principal components."""

    def code(self, latents: Array, cell_assignments: np.ndarray | None = None) -> Edges:
        """Return the largest coefficients of each of ``latents``, whose cells may be known."""
        if self.inverted_file is None or has_accelerator():
            return select_searcher(latents).find_largest(
                latents, self.latents, VOTER_COUNT, self.inverse
            )
        find = partial(HOST_SEARCHER.find_largest, form=self.inverse)
        return self.inverted_file.search(find, latents, self.latents, VOTER_COUNT, cell_assignments)

    @property
    def space(self) -> np.ndarray:
        """The rows, in the space of outlier scores' distances."""
        return self.latents if self.points is None else self.points

    def vote(self, latents: Array, points: np.ndarray | None) -> Votes:
        """Let each latent's largest coefficients vote, the nearer the louder.

        A row that is in the dictionary keeps its label, with the margin that the others give it.
        """
        given, neighbours = fetch((latents, self.code(latents).neighbours))
        latents = normalise_rows(given)
        lengths = compute_edge_lengths(neighbours, latents, self.latents)
        distances = np.square(lengths)
        similarities = 1 / (distances + ROUNDING_TOLERANCE**2)
        weights = similarities - 0.99 * similarities.min(axis=1, keepdims=True)
        labels = tally_votes(self._build_vote_matrix(neighbours, weights), self.labels)[0]
        others = self._build_vote_matrix(neighbours, weights * (distances > ROUNDING_TOLERANCE))
        if self.points is not None and points is not None:
            latents, lengths = points, compute_edge_lengths(neighbours, points, self.points)
        log_distances = compute_log_knn_distances(lengths, latents, self.space)
        return Votes(labels, tally_votes(others, self.labels, labels)[1], log_distances, given)

    def _build_vote_matrix(self, neighbours: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
        return Edges(neighbours, weights).matrix(len(self.latents))


def build_dictionary(latents: Array, points: np.ndarray | None, normalised: bool) -> Dictionary:
    """Prepare ``latents``, of unit length if ``normalised``, for coding; labels come later."""
    latents = latents if normalised else normalise_rows(latents)
    sample = latents[:: -(-len(latents) // GRAM_ROWS)]
    inverse = ridge_inverse(sample, relative_ridge(sample, VOTING_RIDGE))
    inverse *= len(sample) / len(latents)
    return Dictionary(latents, np.zeros(len(latents), np.intp), inverse, None, points)

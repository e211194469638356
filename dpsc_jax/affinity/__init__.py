"""From latents to edges and clusters, and assigning new rows."""

from dpsc_jax.affinity.graphs import candidate_links, find_clusters

__all__ = ["candidate_links", "find_clusters"]

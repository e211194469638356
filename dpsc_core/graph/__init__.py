"""Edges between rows, the eigenvectors of their graph, and spectral clustering."""

"""Flax autoencoders. Each has ``encode`` (rows to vectors) and ``decode`` (vectors to rows)."""

from dpsc_jax.autoencoders.convolutional import ConvAutoencoder
from dpsc_jax.autoencoders.deep import DeepConvAutoencoder, DeepDenseAutoencoder
from dpsc_jax.autoencoders.dense import DenseAutoencoder
from dpsc_jax.autoencoders.plain import PlainAutoencoder
from dpsc_jax.autoencoders.projection import ProjectedAutoencoder

__all__ = [
    "ConvAutoencoder",
    "DeepConvAutoencoder",
    "DeepDenseAutoencoder",
    "DenseAutoencoder",
    "PlainAutoencoder",
    "ProjectedAutoencoder",
]

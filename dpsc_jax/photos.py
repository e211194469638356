"""The frozen network for photos."""

from dpsc_jax.pretrained import Encoded, EncoderError, Pretrained, cache_file

__all__ = ["Encoded", "EncoderError", "Pretrained", "cache_file"]

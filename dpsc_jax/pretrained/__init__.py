"""Photos and texts as the features of a frozen, pretrained network."""

from dpsc_core.readers.sources import Encoded
from dpsc_jax.pretrained.cache import cache_file
from dpsc_jax.pretrained.encoder import Pretrained
from dpsc_jax.pretrained.model_files import EncoderError

__all__ = ["Encoded", "EncoderError", "Pretrained", "cache_file"]

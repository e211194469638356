"""The stages of a fit, which :mod:`.rounds` runs in order. Each uses the one training loop."""

from dpsc_jax.fitting.rounds import Round, fit_in_rounds

__all__ = ["Round", "fit_in_rounds"]

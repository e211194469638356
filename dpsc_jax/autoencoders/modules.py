"""A user's Linen or NNX module as a static argument of jitted functions, and its parameters."""

import inspect
from typing import Any

import flax.linen as nn
import jax

from dpsc_jax.compilation import jit
from dpsc_jax.numerics import Array, Params

STATISTICS = "batch_stats"


class LinenAdapter:
    """A module that is compared by identity, as a list or an array in it cannot be hashed."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self.module, name)

    def __hash__(self) -> int:
        return id(self.module)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LinenAdapter) and other.module is self.module


class NnxAdapter(LinenAdapter):
    """An NNX module behind Linen's ``apply``. Its variables are named by their paths."""

    def encode(self, rows: jax.Array, train: bool) -> None:
        """Only the signature is used: NNX modules are always told their mode."""

    decode = encode

    def extract_variables(self) -> dict[str, Params]:
        """Return the module's own parameters and batch statistics."""
        return _extract_nnx_variables(self.module)

    def apply(
        self, variables: Params, inputs: jax.Array, method: str, train: bool, **options: Any
    ) -> Any:
        from flax import nnx

        module = nnx.clone(self.module)
        values = variables["params"] | variables.get(STATISTICS, {})
        for index, (path, variable) in enumerate(nnx.to_flat_state(nnx.state(module))):
            if (name := _join_path(path)) in values:
                variable.set_value(values[name])
            elif train and isinstance(variable, nnx.RngKey):
                variable.set_value(jax.random.fold_in(options["rngs"]["dropout"], index))
        module.train() if train else module.eval()
        function = getattr(module, method)
        outputs = function(inputs, **get_mode_keywords(function, train))
        if not train:
            return outputs
        updated = _extract_nnx_variables(module)
        return outputs, {name: updated[name] for name in options["mutable"]}


def adapt_module(module: Any) -> Any:
    """Return what jitted functions take for ``module``. Equal modules share their executables."""
    if isinstance(module, LinenAdapter):
        return module
    has_methods = all(hasattr(module, name) for name in ("encode", "decode"))
    if not (has_methods and isinstance(module, nn.Module)):
        from flax import nnx  # which is slow to import

        if has_methods and isinstance(module, nnx.Module):
            return NnxAdapter(module)
        raise TypeError(
            "autoencoder must be a Flax module, Linen or NNX, with methods encode and decode; "
            f"got {type(module).__name__}."
        )
    try:
        hash(module)
    except TypeError:
        return LinenAdapter(module)
    return module


def get_mode_keywords(method: Any, train: bool) -> dict[str, bool]:
    """Return the keyword that tells ``method`` whether it is in training, if it takes one."""
    return {"train": train} if "train" in inspect.signature(method).parameters else {}


def init_random_params(key: jax.Array, autoencoder: Any, example: Array) -> Params:
    """Return the parameters, and any batch statistics, that ``autoencoder`` starts with.

    An NNX module has its own already.
    """
    return trace_params(adapt_module(autoencoder), key, example)


@jit(static_argnames="module")
def trace_params(module: Any, key: jax.Array, example: jax.Array) -> Params:
    """Return the initial parameters of an adapted ``module``, and check its outputs' shapes."""

    def check_outputs(bound: Any, rows: jax.Array) -> None:
        latents = bound.encode(rows, **get_mode_keywords(bound.encode, False))
        if latents.ndim != 2:
            raise ValueError(f"encode must return one vector a row; got shape {latents.shape}.")
        decoded = bound.decode(latents, **get_mode_keywords(bound.decode, False))
        if decoded.size != rows.size:
            raise ValueError(f"decode must return the shape {rows.shape}; got {decoded.shape}.")

    if isinstance(module, NnxAdapter):
        from flax import nnx

        check_outputs(nnx.clone(module.module), example)
        variables = module.extract_variables()
    else:
        variables = dict(module.init(key, example, method=check_outputs))
    if others := sorted(variables.keys() - {"params", STATISTICS}):
        raise ValueError(f"The autoencoder may hold only params and {STATISTICS}, not {others}.")
    return variables.pop("params") | variables


def _extract_nnx_variables(module: Any) -> dict[str, Params]:
    from flax import nnx

    collections = {
        collection: {
            _join_path(path): variable.get_value()
            for path, variable in nnx.to_flat_state(nnx.state(module, kind))
        }
        for collection, kind in (("params", nnx.Param), (STATISTICS, nnx.BatchStat))
    }
    return {collection: values for collection, values in collections.items() if values}


def _join_path(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))

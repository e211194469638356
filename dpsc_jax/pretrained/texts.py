"""The text modality of :class:`Pretrained`: a BERT-family model's pooled tokens.

A text is cut into windows, and its feature is their mean. Short windows are packed into sequences
of one length, so that little is padding and at most two shapes are compiled.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from dpsc_core.graph.vectors import normalise_rows
from dpsc_core.text.language import is_mostly_english
from dpsc_jax.autoencoders import bert
from dpsc_jax.compilation import jit
from dpsc_jax.devices import fetch, map_blocks, replicate
from dpsc_jax.numerics import Params
from dpsc_jax.pretrained.model_files import CONFIG, WEIGHTS, ModelFiles, compute_checksum

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISIONS = {
    DEFAULT: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
TOKENIZER = "tokenizer.json"
ALTERNATIVES = (
    f"Or give a directory with a sentence encoder's {CONFIG}, {TOKENIZER} and {WEIGHTS} "
    "(--encoder DIRECTORY, or encoder= in Python)."
)
FINGERPRINT_SIZE = 0
POOLINGS = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens"}  # and their older keys
MAX_TOKENS = 512
MAX_WINDOWS = 8  # of a longer text, evenly spaced
SHORT_SEQUENCE, WINDOWS_PER_SEQUENCE = 64, 16
BLOCK_TOKENS = 512  # few enough to stay in a CPU's cache
BATCH_CHARACTERS = 2**17  # encoded and stored together

map_items = map


def select_default(texts: Sequence[str]) -> str:
    """Return the name of the default model for ``texts``."""
    return DEFAULT if is_mostly_english(texts) else MULTILINGUAL


def read_architecture(files: ModelFiles) -> dict[str, Any]:
    """Return what the features depend on, apart from the weights and the pooling."""
    architecture = bert.parse_config(files.read_json(CONFIG))
    return architecture | {"tokenizer": compute_checksum(files.fetch(TOKENIZER))}


def read_preprocessing(files: ModelFiles) -> dict[str, Any]:
    """Return the ``pooling`` and ``max_tokens`` that a sentence-transformers model declares."""
    pooling, modules = "mean", files.read_json("modules.json", False)
    for module in modules:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            pooling = _parse_pooling(files.read_json(f"{module['path']}/{CONFIG}"))
        elif kind not in ("Transformer", "Normalize"):
            raise ValueError(f"modules.json has a {kind} module, which dpsc does not implement")
    declared = modules and files.read_json("sentence_bert_config.json", False).get("max_seq_length")
    declared = declared or files.read_json("tokenizer_config.json", False).get("model_max_length")
    position_count = bert.parse_config(files.read_json(CONFIG))["position_count"]
    return {"pooling": pooling, "max_tokens": min(declared or MAX_TOKENS, position_count)}


def split_batches(texts: Sequence[str]) -> Iterable[Sequence[int]]:
    batch_numbers = np.cumsum([len(text) for text in texts]) // BATCH_CHARACTERS
    batches = np.split(np.arange(len(texts)), np.flatnonzero(np.diff(batch_numbers)) + 1)
    return (batch.tolist() for batch in batches)


def compute_digest(encoder: Any, texts: Sequence[str], index: int) -> bytes:
    return hashlib.sha256(texts[index].encode()).digest()


def load_input(encoder: Any, texts: Sequence[str], index: int) -> str:
    return texts[index]


def build_network(
    encoder: Any, files: ModelFiles, tensors: dict[str, np.ndarray], dtype: Any
) -> Callable[[list[str]], np.ndarray]:
    """Return the function from texts to their unit features."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(files.fetch(TOKENIZER)).compile()
    architecture = bert.parse_config(files.read_json(CONFIG))
    network, params, word_embeddings = bert.from_published(architecture, tensors, dtype)

    def look_up_words(block: np.ndarray) -> tuple[np.ndarray, ...]:
        """The table of words is most of a multilingual model, so it stays on the host."""
        return word_embeddings[block[:, 0]], block[:, 1], block[:, 2]

    # Tracing finds the tensors that are absent or do not match the architecture.
    jax.eval_shape(network.apply, {"params": params}, *look_up_words(np.zeros((1, 3, 2), int)))
    apply = partial(pool_windows, network, replicate(params), encoder.pooling)

    def encode_texts(texts: list[str]) -> np.ndarray:
        distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        encodings = tokenizer.encode_batch(list(distinct), padding=None, truncation=None)
        windows = [split_windows(encoding.ids, encoder.max_tokens) for encoding in encodings]
        owners = np.repeat(np.arange(len(windows)), list(map(len, windows)))
        flat = [window for of_text in windows for window in of_text]
        lengths = np.array(list(map(len, flat)))
        capacities = np.where(lengths <= SHORT_SEQUENCE, SHORT_SEQUENCE, encoder.max_tokens)
        features = np.zeros((len(distinct), word_embeddings.shape[1]), np.float32)
        for capacity in np.unique(capacities).tolist():
            indices = np.flatnonzero(capacities == capacity)
            sequences, slots = pack_windows([flat[index] for index in indices], capacity)
            block_size = max(1, BLOCK_TOKENS // capacity)
            pooled = fetch(map_blocks(apply, sequences, block_size, look_up_words))[slots]
            np.add.at(features, owners[indices], normalise_rows(pooled) * lengths[indices, None])
        return normalise_rows(features)[[distinct[text] for text in texts]]

    return encode_texts


def split_windows(ids: list[int], max_tokens: int) -> list[list[int]]:
    """Cut token ``ids`` into windows, each between the text's first and last, special tokens.

    >>> split_windows([0, 1, 2, 3, 4, 5, 9], 4)
    [[0, 1, 2, 9], [0, 3, 4, 9], [0, 5, 9]]
    """
    body, step = ids[1:-1], max_tokens - 2
    starts = np.arange(0, max(len(body), 1), step)
    kept = np.linspace(0, len(starts) - 1, min(len(starts), MAX_WINDOWS)).round().astype(int)
    return [[ids[0], *body[start : start + step], ids[-1]] for start in starts[kept].tolist()]


def pack_windows(windows: list[list[int]], capacity: int) -> tuple[np.ndarray, tuple[Any, Any]]:
    """Pack ``windows`` into sequences of ``capacity`` tokens, by best fit decreasing.

    Return ``(sequences, 3, capacity)`` token ids, positions and segments (-1 for padding), and
    each window's sequence and segment.
    """
    sequences = np.zeros((len(windows), 3, capacity), np.int32)
    sequences[:, 2] = -1
    slots = np.empty((2, len(windows)), np.intp)
    by_free_space: list[list[tuple[int, int]]] = [[] for _ in range(capacity + 1)]
    by_free_space[capacity] = [(sequence, 0) for sequence in reversed(range(len(windows)))]
    for index in sorted(range(len(windows)), key=lambda index: -len(windows[index])):
        length = len(windows[index])
        free = next(free for free in range(length, capacity + 1) if by_free_space[free])
        slots[:, index] = sequence, segment = by_free_space[free].pop()
        start = capacity - free
        sequences[sequence, :, start : start + length] = (
            windows[index],
            range(length),
            [segment] * length,
        )
        if segment + 1 < WINDOWS_PER_SEQUENCE:
            by_free_space[free - length].append((sequence, segment + 1))
    return sequences[: slots[0].max() + 1], (slots[0], slots[1])


@jit(static_argnames=("network", "pooling"))
def pool_windows(
    network: bert.Bert, params: Params, pooling: str, block: tuple[jax.Array, ...]
) -> jax.Array:
    """Return ``(sequences, WINDOWS_PER_SEQUENCE, width)``, up to a factor for each window."""
    _, positions, segments = block
    tokens = jnp.asarray(network.apply({"params": params}, *block))
    if pooling == "cls":
        segments = jnp.where(positions == 0, segments, -1)
    pool = jax.ops.segment_max if pooling == "max" else jax.ops.segment_sum
    return jax.vmap(partial(pool, num_segments=WINDOWS_PER_SEQUENCE))(tokens, segments)


def _parse_pooling(config: dict[str, Any]) -> str:
    flags = [key.removeprefix("pooling_mode_") for key, value in config.items() if value is True]
    modes = [config["pooling_mode"]] if "pooling_mode" in config else flags
    modes = [mode for mode in modes if mode != "include_prompt"]
    for pooling, older_key in POOLINGS.items():
        if modes in ([pooling], [older_key]):
            return pooling
    raise ValueError(f"its pooling is {modes}; expected one of {', '.join(POOLINGS)}")

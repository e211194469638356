import os

import pytest
from hypothesis import settings

from tests.text_samples import write_tiny_encoder

# Tests meet many shapes once each, so compiling is most of their time.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# They run in several processes, whose spinning threads would starve each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """The command line keeps compiled code and thumbnails, which must not go to the user's home."""
    os.environ["DPSC_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return write_tiny_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture
def default_encoder(tiny_encoder, monkeypatch):
    """Make the tiny sentence encoder the default one."""
    monkeypatch.setattr("dpsc_jax.pretrained.texts.DEFAULT", str(tiny_encoder))

"""Every choice in the forest, the two presets, and the values that follow from the data's size."""

from dataclasses import dataclass
from typing import Any, Self

from dpsc_core.settings import BaseSettings
from dpsc_core.validation import check_choice, check_number
from forest_np.affinity import AFFINITIES
from forest_np.splits import KINDS
from forest_np.trees import Growth

MIN_DEGREE = 10


@dataclass(frozen=True)
class Settings(BaseSettings):
    """The estimators' parameters. Those that are None are set by :meth:`sized`."""

    n_trees: Any = None
    leaf_size: Any = None
    n_links: Any = None
    splits: Any = "gmm"
    n_candidates: int = 3
    covariance: Any = "diagonal"
    affinity: str = "binary"
    n_components: int = 50
    straighten: bool = True
    plain: bool = False
    """The paper's steps alone: no column weights, whitening, sharpening or choice among cuts."""

    def __post_init__(self) -> None:
        for name in ("n_trees", "leaf_size", "n_links", "n_candidates", "n_components"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1, whole=True)
        for kind in self.growth.schedule:
            check_choice("splits (or each kind in it)", kind, KINDS)
        check_choice("covariance", self.covariance, ("diagonal", "full"))
        check_choice("affinity", self.affinity, AFFINITIES)
        check_choice("straighten", self.straighten, (True, False))

    @property
    def growth(self) -> Growth:
        """The settings that trees are grown by."""
        several = isinstance(self.splits, list | tuple) and self.splits
        schedule = tuple(self.splits) if several else (self.splits,)
        return Growth(self.n_trees, self.leaf_size, schedule, self.n_candidates, self.covariance)

    def sized(self, n_rows: int, n_columns: int, n_clusters: int) -> Self:
        """Let leaves and edges span a tenth of the average cluster, at a cost that stays linear."""
        cluster = n_rows // n_clusters
        # With very few columns, chance gaps between neighbours would break a narrow graph apart.
        span = max(cluster // 10, min(cluster // 4, 48 // n_columns))
        edges = min(span, max(100_000 // n_rows, 48 // n_columns))
        return self.with_changes(
            n_trees=int(self.n_trees or _clip(800_000 // n_rows, 48, 200)),
            leaf_size=int(self.leaf_size or _clip(span, _clip(cluster, 3, 8), 24)),
            n_links=int(self.n_links or _clip(edges, MIN_DEGREE, 30)),
        )


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        n_trees=200,
        splits=("band", "gmm", "quadratic"),
        n_candidates=5,
        covariance="full",
        affinity="adaptive",
        straighten=False,
        plain=True,
    ),
}


def _clip(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))

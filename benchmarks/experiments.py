"""Each experiment: which methods run on which sets, and which figures its table shows."""

import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import dpsc_jax
from benchmarks import (
    fresh,
    interfaces,
    photos,
    published,
    suites,
    table_costs,
    texts,
    user_knowledge,
)
from benchmarks import methods as m
from benchmarks.commands import time_commands
from benchmarks.mixed import SPOILERS
from benchmarks.report_speed import report_speed
from benchmarks.stages import measure_stages
from forest_np import DRFGMM, ForestClustering


class Experiment(NamedTuple):
    """Every method on every set, for seeds 0 to ``seeds - 1``."""

    sets: str
    methods: dict[str, m.Method]
    figures: tuple[str, ...] = ("acc",)
    seeds: int = 3
    timed: bool = False
    """Each method gets a new process for each set, so that first calls and memory are its own."""
    only: Mapping[str, str] = {}
    """The sets of each method that does not run on all."""
    published: Mapping[str, tuple[float, ...]] = {}
    beside: tuple[str, str] | None = None
    """The experiment and method that give this one's table its column for the default."""
    single_seed_sets: str = ""
    """Those that take too long for more than seed 0."""
    against: str = ""
    """Our speed is also given as a multiple of the fastest method whose name starts so."""

    def count_seeds(self, set_name: str) -> int:
        return 1 if set_name in self.single_seed_sets.split() else self.seeds

    def cells(self) -> list[tuple[str, str]]:
        """Return each (set, method) to run."""
        return [
            (name, method)
            for name in self.sets.split()
            for method in self.methods
            if name in self.only.get(method, self.sets).split()
        ]


def _defer(name: str, **keywords: Any) -> m.Method:
    """Import a function when it is called, as JAX would count in every method's memory."""
    return lambda task, seed: pkgutil.resolve_name(name)(task, seed, **keywords)


def _list_density_variants() -> dict[str, m.Method]:
    """Return the baseline, and for each form of the term its changes of one setting."""
    train = partial(_defer, "benchmarks.kernels:train_variant")
    variants = {"no density term": train(density_term=0.0)}
    for form, (default, *others) in BANDWIDTHS.items():
        vary = partial(train, normalised_density=form == "normalised", bandwidth=default)
        variants |= {f"{form}, {kernel}": vary(kernel=kernel) for kernel in KERNELS}
        variants[f"{form}, squared error"] = vary(divergence="squared")
        variants |= {f"{form}, h = {h}": vary(bandwidth=h) for h in others}
    return variants


def _ablation() -> dict[str, m.Method]:
    """Each term alone, in the last layer's training and in 20 steps of the joint stage."""
    alone = partial(m.dpsc, steps=20, neighbour_term=0.0, density_term=0.0)
    distribution = partial(alone, reconstruction_weight=0.0, self_expression_weight=0.0)
    return {
        "no training": m.dpsc(steps=0),
        "reconstruction alone": alone(self_expression_weight=0.0),
        "self-expression alone": alone(reconstruction_weight=0.0),
        "density alone": distribution(density_term=1.0),
        "neighbours alone": distribution(neighbour_term=1.0),
        "all terms": m.dpsc(steps=20),
        "the default": m.dpsc(),
    }


KERNELS = ("gaussian", "cauchy", "exponential")
BANDWIDTHS = {"printed": (2, 1, 4, 8), "normalised": (0.5, 0.25, 1, 2)}  # the first is the default
TIMES = ("first", "later", "memory")
UMAP, NEW_UMAP = "UMAP + k-means", "UMAP (new pipeline) + k-means"
FORESTS = {"forest": m.forest(), "DRFGMM": m.forest(DRFGMM)}
HOPKINS = [f"hopkins_{name}" for name in ("1r2rc", "cars1", "cars10", "people1", "articulated")]

TAILED = ("mnist", "usps", "coil20", "coil100:30", "yaleb", "pie27", "pie5:10", "fashion")
DOMINATED = (
    "mnist",
    "usps",
    "fashion",
    "pendigits",
    "drybean",
    "satimage",
    "salinas_a",
    "bbc_minilm",
)
WILD = {
    "DPSC": m.dpsc(),
    "forest": m.forest(),
    "k-means": m.standardised(m.kmeans),
    "GaussianMixture": m.standardised(m.gaussian_mixture),
    "Ward": m.standardised(m.ward),
    UMAP: m.standardised(m.umap_kmeans),
    "DPSC, no k": m.dpsc(auto=True),
    "forest, no k": m.forest(auto=True),
    "EVoC, no k": m.standardised(m.evoc),
    "UMAP + HDBSCAN, no k": m.standardised(m.umap_hdbscan),
    "Leiden, no k": m.standardised(m.leiden),
}
OWN = {name: method for name, method in WILD.items() if name.startswith(("DPSC", "forest"))}
CELLS, WORDS = "sc_pbmc3k sc_camp", "bbc-tfidf bbc-words"
SPOILED = " ".join(s + way for s in ("wine", "iris") for way in ("", *map(":{}".format, SPOILERS)))

PAPER_SETS = {
    "paper": "mnist:1k mnist:5k mnist:10k",
    "paper-faces": "pie5:5 pie5:10 pie5:20 orl",
    "paper-coil20": "coil20",
    "paper-coil100": "coil100",
    "paper-orl": "orl",
    "paper-yaleb": "yaleb",
}
PAPER_ABLATION_SETS = {"paper": "mnist:1k", "paper-coil20": "coil20"}
PAPER_ABLATIONS: dict[str, Any] = {"λ₂ = 0": {"distribution_weight": 0.0}, "one step": {"steps": 1}}

EXPERIMENTS = {
    "accuracy": Experiment(
        "coil20 coil100 coil100_rgb mnist:1k mnist:5k mnist:10k pie5:5 pie5:10 pie5:20 pie5 orl "
        "yaleb usps digits",
        {"DPSC": m.dpsc()},
        ("acc", "worst", "nmi", "purity"),
        published=published.DPSC | published.OTHERS,
    ),
    "wild-tails": Experiment(
        " ".join(f"{name}:tail" for name in TAILED), WILD | FORESTS, ("ari", "acc"), seeds=2
    ),
    "wild-dominant": Experiment(
        " ".join(f"{name}:dominant" for name in DOMINATED), WILD, ("ari", "acc"), seeds=2
    ),
    "wild-balanced": Experiment(
        " ".join(f"{name}:r4000" for name in TAILED), WILD, ("ari", "acc"), seeds=2
    ),
    "wild-tables": Experiment(
        "bbc_minilm banking77_minilm shape_compound shape_hdbscan shape_unbalance moons circles "
        "isolet pendigits:r4000 segment pollen salinas_a:r4000 tox171 wine iris ecoli glass "
        "dermatology wdbc satimage:r4000 drybean:r4000 " + " ".join(HOPKINS),
        WILD,
        ("ari", "acc"),
        seeds=2,
    ),
    "wild-mixed": Experiment(
        f"penguins mushroom {CELLS} {WORDS} segment hopkins_1r2rc {SPOILED}",
        WILD | {"k-means, unit rows": m.kmeans_on_unit_rows},
        ("ari", "acc"),
        seeds=2,
        only={name: f"penguins {CELLS} {SPOILED}" for name in WILD if "no k" in name}
        | {name: f"penguins {CELLS}" for name in ("EVoC, no k", "UMAP + HDBSCAN, no k")}
        | {UMAP: f"penguins {CELLS} {WORDS}", "k-means, unit rows": WORDS},
    ),
    "suite-shapes": Experiment(
        suites.qualify_names("shapes", suites.SHAPES), OWN, ("ari", "acc"), seeds=1
    ),
    "suite-tables": Experiment(
        suites.qualify_names("tables", suites.TABLES), OWN, ("ari", "acc"), seeds=1
    ),
    "refits": Experiment(
        "wholesale mall_customers "
        + suites.qualify_names("tables", "customer_classification raisin pistachio parkinsons"),
        {
            "DPSC": m.refitted(lambda seed: dpsc_jax.DPSC(5, random_state=seed)),
            "forest": m.refitted(lambda seed: ForestClustering(5, random_state=seed)),
        },
        ("ari",),
    ),
    "large-tables": Experiment("digit-table", table_costs.METHODS, (), seeds=1),
    "photos": Experiment(
        "imagenette cifar10:1k caltech101 neu_defects trashnet",
        {
            name: method if name.startswith("DPSC") else photos.on_features(method)
            for name, method in WILD.items()
        },
        ("acc", "ari"),
        seeds=1,
    ),
    "photo-commands": Experiment(
        "imagenette:r500",
        {
            "dpsc cluster": time_commands(
                photos.link_photos,
                {"first run": photos.dpsc_command, "second run": photos.dpsc_command},
            ),
            "transformers + UMAP + k-means": time_commands(
                photos.link_photos, {"run": photos.torch_command}
            ),
        },
        (),
        seeds=1,
    ),
    "texts": Experiment("banking77-text bbc-text", texts.METHODS, ("ari", "clusters"), seeds=2),
    "text-commands": Experiment("banking77-text", texts.COMMANDS, (), seeds=1),
    "batches": Experiment("sc_pbmc3k", user_knowledge.BATCHES, ("ari",)),
    "selection": Experiment(
        "banking77_minilm",
        {"106 rows": user_knowledge.measure_selection},
        ("select", "k-means", "random"),
    ),
    "shards": Experiment("digit-table", user_knowledge.SHARDS, (), seeds=1),
    "duplicates": Experiment(
        " ".join(f"{s} {s}:copies8 {s}:copies" for s in ("digit-table", "mnist:1k")),
        {"DPSC": m.dpsc(), "DPSC, no k": m.dpsc(auto=True)},
        ("acc", "clusters"),
        seeds=2,
    ),
    "draws": Experiment("pie5:5 pie5:10 pie5:20", {"DPSC": m.dpsc()}, seeds=10),
    "known": Experiment(
        "fashion:4k", {"none known": m.dpsc(), "3 rows a class known": m.with_known(3)}
    ),
    "forest": Experiment(
        "pie27 coil20 mnist:10k usps pendigits segment isolet gaussians",
        FORESTS | {"Bayes rule": m.bayes_rule},
        ("acc", "nmi"),
        only={"Bayes rule": "gaussians"},
        published=published.FOREST,
    ),
    "density": Experiment(
        "pendigits moons",
        {
            "forest": m.density(lambda k, seed: ForestClustering(k, random_state=seed)),
            "DRFGMM": m.density(lambda k, seed: DRFGMM(k, random_state=seed)),
            "tuned GaussianMixture": m.tuned_mixture,
            "tuned KernelDensity": m.tuned_kde,
        },
        ("nats",),
    ),
    "peers": Experiment(
        "coil20 mnist:10k segment banking77_minilm",
        {
            "DPSC": m.dpsc(),
            **FORESTS,
            "k-means": m.kmeans,
            "SpectralClustering": m.spectral,
            "GaussianMixture": m.gaussian_mixture,
            UMAP: m.umap_kmeans,
            NEW_UMAP: m.new_umap_kmeans,
            "DEC": m.dec,
            "RandomForestClassifier": m.synthetic_forest,
        },
        ("acc", *TIMES),
        timed=True,
        only={"DEC": "coil20 mnist:10k", "RandomForestClassifier": "mnist:10k"},
        against="UMAP",
    ),
    "peers-no-k": Experiment(
        "segment banking77_minilm topics-100k mnist",
        {"DPSC": m.dpsc(auto=True), "forest": m.forest(auto=True), "EVoC": m.standardised(m.evoc)},
        ("ari", *TIMES),
        seeds=2,
        timed=True,
        against="EVoC",
    ),
    "large": Experiment(
        "mnist",
        {"DPSC": m.dpsc(), "forest": m.forest(), NEW_UMAP: m.new_umap_kmeans},
        ("acc", *TIMES),
        seeds=2,
        timed=True,
        against="UMAP",
    ),
    "fresh": Experiment(
        "coil20 segment banking77_minilm mnist:10k drybean fashion",
        fresh.ours("k") | {NEW_UMAP: fresh.umap_kmeans},
        ("acc", "first", "later"),
        seeds=2,
        against="UMAP",
    ),
    "fresh-no-k": Experiment(
        "segment banking77_minilm drybean topics-100k",
        fresh.ours("'auto'") | {"EVoC": fresh.evoc},
        ("ari", "first", "later"),
        seeds=2,
        against="EVoC",
    ),
    "growth": Experiment(
        "topics-100k topics-1m 100-topics 1000-topics",
        {"DPSC": m.dpsc(), "forest": m.forest()},
        ("acc", "first", "memory"),
        seeds=1,
        timed=True,
    ),
    "interfaces": Experiment("mnist:10k", interfaces.METHODS, (), seeds=1),
    "start-up": Experiment("wdbc:r300", {"dpsc cluster": interfaces.small_table}, (), seeds=1),
    "report": Experiment(
        "mnist blobs-100k",
        dict.fromkeys(("70,000 images", "100,000 × 32"), report_speed),
        (),
        seeds=1,
        only={"70,000 images": "mnist", "100,000 × 32": "blobs-100k"},
    ),
    "stages": Experiment(
        "mnist topics-1m",
        dict.fromkeys(("MNIST", "1,000,000 × 384"), measure_stages),
        (),
        seeds=1,
        only={"MNIST": "mnist", "1,000,000 × 384": "topics-1m"},
    ),
    "large-images": Experiment(
        "coil100_rgb:20",
        {
            "DPSC": m.dpsc(),
            "DPSC, 128×128": interfaces.enlarged(m.dpsc(), 4),
            "forest": m.forest(),
            "forest, 128×128": interfaces.enlarged(m.forest(), 4),
        },
        ("acc", *TIMES),
        timed=True,
    ),
    "ablation": Experiment("mnist:1k pie5:5 mnist:1k:tail coil20:tail", _ablation(), seeds=5),
    "training": Experiment(
        "mnist:10k usps coil20 coil100 pie5:20 orl yaleb digits",
        {"default": m.dpsc(), "no training": m.dpsc(steps=0)},
        seeds=2,
    ),
    "effort": Experiment(
        "mnist usps fashion coil100 pie5 cifar10 banking77_minilm",
        {f"effort {level}": m.dpsc(effort=level) for level in (1, 2, 3)},
        seeds=2,
    ),
    "kde": Experiment(
        "mnist:1k coil20 pie5:5 mnist:2k:tail",
        _list_density_variants(),
        ("acc", "nmi", "density correlation", "gradient share"),
        seeds=5,
    ),
    "kde-time": Experiment(
        "blobs-100k",
        {
            kernel: _defer("benchmarks.kernels:time_density_term", kernel=kernel)
            for kernel in KERNELS
        },
        (),
        seeds=1,
    ),
    "paper": Experiment(
        " ".join([*published.DPSC, "orl", "yaleb"]),
        {
            **{name: m.dpsc(name) for name in PAPER_SETS},
            **{
                f"{name}, {ablation}": m.dpsc(name, **changes)
                for name in PAPER_ABLATION_SETS
                for ablation, changes in PAPER_ABLATIONS.items()
            },
            "ridge on pixels": m.ridge_on_pixels,
        },
        ("acc", "nmi", "purity"),
        seeds=5,
        only=PAPER_SETS
        | {
            f"{name}, {ablation}": sets
            for name, sets in PAPER_ABLATION_SETS.items()
            for ablation in PAPER_ABLATIONS
        },
        single_seed_sets="mnist:5k mnist:10k coil100",
        published=published.DPSC | published.OTHERS,
        beside=("accuracy", "DPSC"),
    ),
    "forest-subsets": Experiment(
        "pie27:10 pie27:30 pie27:50 coil20:4 coil20:8 coil20:12 coil20:16 "
        "mnist:10k:3 mnist:10k:6 mnist:10k",
        FORESTS | {"DRFGMM, paper preset": m.forest(DRFGMM, preset="paper")},
        ("acc", "nmi"),
    ),
    "forest-parts": Experiment(
        "pie27 coil20 mnist:5k",
        {
            "default": m.forest(),
            **{f"{s} splits": m.forest(splits=s) for s in ("axis", "linear", "band", "quadratic")},
            **{f"{kind} affinity": m.forest(affinity=kind) for kind in ("uniform", "adaptive")},
            "random splits": m.forest(n_candidates=1),
            "neighbour graph": m.neighbour_graph,
            "no straightening": m.forest(straighten=False),
            **{f"{d} components": m.forest(n_components=d) for d in (10, 25, 100)},
        },
    ),
}

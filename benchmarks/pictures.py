"""The plots. None shows a sample of a data set's images."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from sklearn.manifold import TSNE
from sklearn.metrics.cluster import contingency_matrix

import dpsc_jax
from benchmarks.data import load
from benchmarks.experiments import BANDWIDTHS, KERNELS
from benchmarks.methods import Figures
from benchmarks.runner import Results
from benchmarks.tables import first_and_later
from forest_np import DRFGMM, affinity_matrix

MARKERS = {  # ours in colour, the peers in grey
    "DPSC": ("*", "C3", 14),
    "forest": ("o", "C0", 7),
    "DRFGMM": ("+", "C1", 12),
    "k-means": ("s", "0.45", 6),
    "SpectralClustering": ("^", "0.45", 7),
    "GaussianMixture": ("v", "0.45", 7),
    "UMAP + k-means": ("D", "0.1", 6),
    "DEC": ("X", "0.45", 8),
}
DPI = 90


def accuracy_against_time(results: Results, path: Path) -> None:
    """Plot each method of the experiment ``peers``, in a panel for each set."""
    sets, legend = results["runs"], {}
    n_rows = (len(sets) + 1) // 2
    figure = Figure((10, 3.1 * n_rows), layout="constrained")
    for index, (name, methods) in enumerate(sets.items()):
        axes = figure.add_subplot(n_rows, 2, index + 1)
        for method, (marker, colour, size) in MARKERS.items():
            if runs := methods.get(method):
                scores = [run["acc"] for run in runs]
                at = first_and_later(runs)[1], float(np.mean(scores))
                axes.errorbar(*at, np.std(scores), color=colour, linewidth=0.8)
                [legend[method]] = axes.plot(*at, marker, color=colour, markersize=size, mew=1.5)
        axes.set(title=name, xscale="log", xlabel="seconds, later calls", ylabel="ACC, %")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=DPI)


def compare_kernels(results: Results, path: Path) -> None:
    """Plot the experiment ``kde``, as the DPSC paper's Figures 2 and 4: a column for each set."""
    figure = Figure((3 * len(results["runs"]), 8), layout="constrained")
    ticks = sorted({h for bandwidths in BANDWIDTHS.values() for h in bandwidths})
    columns = figure.subplots(3, len(results["runs"]), squeeze=False).T
    for (choices, *sweeps), (name, runs) in zip(columns, results["runs"].items(), strict=True):
        for offset, (form, bandwidths) in zip((-0.1, 0.1), BANDWIDTHS.items(), strict=True):
            names = [*KERNELS, "squared error"]
            summary = _summarise([runs[f"{form}, {each}"] for each in names], "acc")
            choices.errorbar(np.arange(len(names)) + offset, *summary, fmt="o", label=form)
            sweep = [
                runs.get(f"{form}, h = {h}", runs[f"{form}, gaussian"]) for h in sorted(bandwidths)
            ]
            for axes, key in zip(sweeps, ("acc", "nmi"), strict=True):
                axes.errorbar(sorted(bandwidths), *_summarise(sweep, key), fmt="o-")
                axes.set(xscale="log", xlabel="bandwidth", ylabel=f"{key.upper()}, %")
                axes.set_xticks(ticks, [str(tick) for tick in ticks])
                axes.minorticks_off()
        for axes, key in zip((choices, *sweeps), ("acc", "acc", "nmi"), strict=True):
            baseline = _summarise([runs["no density term"]], key)[0][0]
            axes.axhline(baseline, color="0.5", linestyle=":", label="no density term")
        choices.set_xticks(range(len(names)), names, rotation=20)
        choices.set(title=name, ylabel="ACC, %")
    figure.legend(*choices.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=DPI)


def _summarise(variants: list[list[Figures]], key: str) -> tuple[np.ndarray, np.ndarray]:
    values = np.array([[run[key] for run in runs] for runs in variants])
    return values.mean(axis=1), values.std(axis=1)


def latent_space(directory: Path | None, path: Path) -> None:
    """Plot t-SNE maps of each preset's latents before and after training, coloured by class."""
    task = load("mnist:5k", 0, directory)
    figure = Figure((8, 8), layout="constrained")
    panels = {
        "default: the closed-form start": ("default", 0),
        "default: trained": ("default", None),
        "paper: pretrained on reconstruction": ("paper", 0),
        "paper: trained": ("paper", None),
    }
    for axes, (title, (preset, steps)) in zip(
        figure.subplots(2, 2).flat, panels.items(), strict=True
    ):
        model = dpsc_jax.DPSC(task.n_classes, preset=preset, steps=steps, random_state=0)
        points = TSNE(random_state=0).fit_transform(model.fit(task.x).embedding_)
        axes.scatter(*points.T, c=task.y, s=6, cmap="tab10")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=DPI)


def forest_example(path: Path) -> None:
    """Plot the forest paper's three Gaussians: affinities, clamped cores and the result."""
    task = load("gaussians", 0, None)
    model = DRFGMM(3, random_state=0).fit(task.x)
    figure = Figure((10, 6.6), layout="constrained")
    above, below = figure.subplots(2, 3)
    order = np.argsort(task.y, kind="stable")
    for axes, kind in zip(above, ("binary", "uniform", "adaptive"), strict=True):
        affinity = affinity_matrix(model.forest_, kind)[np.ix_(order, order)]
        axes.imshow(affinity, cmap="Greys", vmax=np.quantile(affinity, 0.97))
        axes.set_title(f"{kind} affinity")
    colours = np.array(["C0", "C1", "C2"])
    matched = colours[linear_sum_assignment(-contingency_matrix(model.labels_, task.y))[1]]
    panels = {
        "true classes": colours[task.y],
        "clamped cores": np.where(model.clamped_, matched[model.labels_], "0.8"),
        "DRFGMM": matched[model.labels_],
    }
    for axes, (title, colour) in zip(below, panels.items(), strict=True):
        axes.scatter(*task.x.T, c=colour, s=8)
        axes.set(title=title, aspect="equal")
    figure.savefig(path, dpi=DPI)

"""Markdown tables from results, and their places in the docs."""

import re
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import published
from benchmarks.experiments import EXPERIMENTS
from benchmarks.methods import Figures
from benchmarks.runner import read_results

type Runs = dict[str, dict[str, list[Figures]]]
MAX_SET_COLUMNS = 6
NO_K = ", no k"
OURS = ("DPSC", "forest", "DRFGMM")
SUITES = {
    "wild-balanced": "8 sets of aligned images",
    "wild-tails": "The same, with a long tail of classes",
    "wild-dominant": "8 sets in which one class has 5 rows in 6",
    "photos": "5 sets of photos and textures",
    "wild-tables": "26 tables, shapes and embeddings",
}
HEADINGS = {
    "acc": "ACC",
    "ari": "ARI",
    "worst": "worst seed",
    "nmi": "NMI",
    "first": "first call, s",
    "later": "later calls, s",
    "memory": "peak GB",
    "nats": "nats a row",
}


def table(name: str, out: Path) -> str:
    """Lay out the results in ``out``: as a grid if there is one figure, else a row a cell."""
    experiment, runs = EXPERIMENTS[name], read_results(out / f"{name}.json")["runs"]
    cells = [(data, m) for data, m in experiment.cells() if m in runs.get(data, {})]
    if not cells:
        return f"`{name}` has not been measured."
    sets, methods = (list(dict.fromkeys(cell[side] for cell in cells)) for side in (0, 1))
    figures = experiment.figures
    if name == "wild-mixed":
        return _by_set(runs, sets, methods, figures)
    if name.startswith(("wild", "suite")) or name == "photos":
        return _by_method(name, runs, sets, methods)
    if not figures:
        return _tabulate_measures({method: runs[data][method][0] for data, method in cells})
    if len(figures) == 1:
        rows = [[HEADINGS[figures[0]], *sets]]
        rows += [[m, *(summary(runs[d].get(m), figures[0]) for d in sets)] for m in methods]
        if len(sets) > max(len(methods), MAX_SET_COLUMNS):
            rows = [list(column) for column in zip(*rows, strict=True)]
    else:
        rows = [["set", "method", *(HEADINGS.get(figure, figure) for figure in figures)]]
        rows += [[d, m, *(summary(runs[d][m], f) for f in figures)] for d, m in cells]
        if experiment.against:
            rows[0].append(f"speed over {experiment.against}'s, first / later")
            for row in rows[1:]:
                row.append(_speed_up(runs[row[0]], row[1], experiment.against))
        if experiment.published:
            rows[0].append("published ACC / NMI / purity")
            for row in rows[1:]:
                row.append(" / ".join(map(str, experiment.published.get(row[0], ["–"]))))
        if experiment.beside:
            default = _beside(name, out)
            rows[0].append("the default's")
            for row in rows[1:]:
                means = (summary(default[row[0]], f).split(" ±")[0] for f in figures)
                row.append(" / ".join(means))
    lines = [_markdown(rows)]
    if missing := dict.fromkeys(d for d, m in experiment.cells() if (d, m) not in cells):
        lines.append(f"Not measured, or not for every method: {', '.join(missing)}.")
    if short := dict.fromkeys(d for d, m in cells if len(runs[d][m]) < experiment.seeds):
        lines.append(f"Fewer than {experiment.seeds} seeds: {', '.join(short)}.")
    return "\n\n".join(lines)


def _tabulate_measures(results: dict[str, Figures]) -> str:
    """Lay out a column for each method, in one table for each group that shares a measure."""
    groups: list[dict[str, Figures]] = []
    for method, figures in results.items():
        related = (g for g in groups if any(figures.keys() & other for other in g.values()))
        if (group := next(related, None)) is None:
            groups.append(group := {})
        group[method] = figures
    blocks = []
    for group in groups:
        rows = [["measure", *group]]
        for name in dict.fromkeys(name for figures in group.values() for name in figures):
            rows.append([name, *(f"{f[name]:.3g}" if name in f else "–" for f in group.values())])
        blocks.append(_markdown(rows))
    return "\n\n".join(blocks)


def _by_method(name: str, runs: Runs, sets: list[str], methods: list[str]) -> str:
    """Lay out each set's mean of the first figure, and under them the means over all sets."""
    figure, *others = EXPERIMENTS[name].figures
    blocks = []
    for group in [m for m in methods if NO_K not in m], [m for m in methods if NO_K in m]:
        heading = HEADINGS[figure] + (NO_K if group and NO_K in group[0] else ", k given")
        rows = [[heading, *(method.removesuffix(NO_K) for method in group)]]
        for data in sets:
            found = (runs[data].get(method) for method in group)
            rows.append(
                [
                    data.rpartition("/")[2],
                    *(f"{np.mean([r[figure] for r in f]):.0f}" if f else "–" for f in found),
                ]
            )
        for each in figure, *others:
            rows.append([f"**mean {HEADINGS[each]}**", *(_overall(runs, m, each) for m in group)])
        blocks += [_markdown(rows)] if group else []
    return "\n\n".join(blocks)


def _speed_up(runs: dict[str, list[Figures]], method: str, against: str) -> str:
    peers = [first_and_later(found) for name, found in runs.items() if name.startswith(against)]
    if not peers or not method.startswith(OURS):
        return ""
    first, later = np.min(peers, axis=0) / first_and_later(runs[method])
    return f"{first:.2f}× / {later:.2f}×"


def _by_set(runs: Runs, sets: list[str], methods: list[str], figures: tuple[str, ...]) -> str:
    """Lay out a grid for each figure, of sets too unlike for a mean."""
    blocks = []
    for figure, auto in product(figures, (False, True)):
        group = [method for method in methods if (NO_K in method) == auto]
        heading = HEADINGS[figure] + (NO_K if auto else ", k given")
        rows = [[heading, *(method.removesuffix(NO_K) for method in group)]]
        measured = [data for data in sets if runs[data].keys() & group]
        rows += [[data, *(summary(runs[data].get(m), figure) for m in group)] for data in measured]
        blocks += [_markdown(rows)] if group else []
    return "\n\n".join(blocks)


def _overall(runs: Runs, method: str, figure: str) -> str:
    """The mean over sets, with its spread over seeds."""
    seeds = zip(*(found.get(method, []) for found in runs.values()), strict=False)
    return summary([{figure: float(np.mean([r[figure] for r in seed]))} for seed in seeds], figure)


def overview(out: Path) -> str:
    """Lay out each suite's mean ARI: DPSC's, and that of the best single peer."""
    rows = [["mean ARI", "DPSC, k given", "best peer", "DPSC, no k", "best peer"]]
    for name, title in SUITES.items():
        runs, row = read_results(out / f"{name}.json")["runs"], [title]
        for suffix in "", NO_K:
            peers = [m for m in EXPERIMENTS[name].methods if (NO_K in m) == bool(suffix)]
            means = {m: _overall(runs, m, "ari") for m in peers if not m.startswith(OURS)}
            best = max(means, key=lambda m: float(means[m].replace("–", "0").split()[0]))
            row += [
                _overall(runs, f"DPSC{suffix}", "ari"),
                f"{means[best]} ({best.removesuffix(NO_K)})",
            ]
        rows.append(row)
    for name, (title, peer) in published.SUITES.items():
        runs = read_results(out / f"{name}.json")["runs"]
        given, found = (_overall(runs, f"DPSC{suffix}", "ari") for suffix in ("", NO_K))
        rows.append([title, given, peer, found, "–"])
    return _markdown(rows)


def headline(out: Path) -> str:
    """Lay out ACC on the DPSC paper's sets: published, with the paper's preset, and by default."""
    experiment, runs = EXPERIMENTS["paper"], read_results(out / "paper.json")["runs"]
    default = _beside("paper", out)
    presets = {data: m for data, m in experiment.cells() if m.startswith("paper") and "," not in m}
    rows = [["set", "published", "our paper preset", "our default"]]
    for data, figures in published.DPSC.items():
        ours = runs.get(data, {}).get(presets[data]), default[data]
        rows.append([data, str(figures[0]), *(summary(found, "acc") for found in ours)])
    return _markdown(rows)


def _beside(name: str, out: Path) -> dict[str, list[Figures] | None]:
    """The default's runs on each set of the experiment ``name``."""
    experiment = EXPERIMENTS[name]
    assert experiment.beside
    other, method = experiment.beside
    runs = read_results(out / f"{other}.json")["runs"]
    return {data: runs.get(data, {}).get(method) for data in experiment.sets.split()}


def _markdown(rows: list[list[str]]) -> str:
    rule = ["---"] * len(rows[0])
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))


def summary(runs: list[Figures] | None, figure: str) -> str:
    """Return the mean ± standard deviation over seeds, or the one figure that a time needs."""
    if not runs:
        return "–"
    if figure in ("first", "later"):
        return f"{first_and_later(runs)[figure == 'later']:.1f}"
    if figure == "worst":
        return f"{min(run['acc'] for run in runs):.1f}"
    values = [run[figure] for run in runs if figure in run]
    if not values:
        return "–"
    if figure == "memory" or len(values) == 1:
        return f"{max(values):.1f}"
    digits = 2 if figure == "nats" else 1
    return f"{np.mean(values):.{digits}f} ± {np.std(values):.{digits}f}"


def first_and_later(runs: list[Figures]) -> tuple[float, float]:
    """Return the first seed's seconds, and the median of the others'."""
    times = [run["seconds"] for run in runs]
    return times[0], float(np.median(times[1:] or times))


def insert(page: Path, name: str, text: str) -> None:
    """Replace what stands between ``<!-- name -->`` and ``<!-- end -->`` in ``page``."""
    pattern = rf"(<!-- {re.escape(name)} -->\n).*?(<!-- end -->)"
    old = page.read_text(encoding="utf-8")
    new = re.sub(pattern, lambda found: f"{found[1]}{text}\n{found[2]}", old, flags=re.S)
    page.write_text(new, encoding="utf-8")

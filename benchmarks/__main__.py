"""``python -m benchmarks EXPERIMENT... --data DIRECTORY``"""

import argparse
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks import own_sets
from benchmarks.experiments import EXPERIMENTS
from benchmarks.runner import read_results, run
from benchmarks.tables import headline, insert, overview, table

ROOT = Path(__file__).parent.parent
STORED = ROOT / "docs" / "results"


def main(arguments: list[str] | None = None) -> None:
    """Run experiments and print their tables, or write stored results into the docs."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=main.__doc__)
    parser.add_argument("experiments", nargs="+", choices=[*EXPERIMENTS, "pictures", "all"])
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument(
        "--data", type=Path, help="the directory of data sets, or your own labelled file"
    )
    mode.add_argument("--quick", action="store_true", help="one seed, on a few generated images")
    mode.add_argument("--docs", action="store_true", help="run nothing; rewrite the docs' tables")
    parser.add_argument(
        "--out",
        type=Path,
        help="where results go and resume from: out/benchmarks, out/quick, or docs/results",
    )
    parser.add_argument("--labels", help="your file's classes, as for dpsc cluster; by default y")
    parser.add_argument("--sets", nargs="+", help="run only these of an experiment's sets")
    options = parser.parse_args(arguments)
    if options.data and not options.data.exists():
        parser.error(f"{options.data} does not exist")
    names = [*EXPERIMENTS, "pictures"] if "all" in options.experiments else options.experiments
    if options.docs and not STORED.is_dir():
        parser.error("--docs rewrites the manual, so it needs a checkout of the source")
    if options.docs:
        out = options.out or STORED
        _write_docs([name for name in names if name in EXPERIMENTS], out)
    else:
        out = options.out or Path("out/quick" if options.quick else "out/benchmarks")
        directory = options.data
        if sources := directory and own_sets.own_sources(directory, options.labels):
            directory, names = out / "sets", [name for name in names if name in EXPERIMENTS]
            try:
                own_sets.run_on([own_sets.convert(s, options.labels, directory) for s in sources])
            except ValueError as error:
                parser.error(str(error))
        if not _run_all(names, directory, out, options.sets):
            raise SystemExit(f"Nothing was measured: {options.data} has no set that could be run.")
    if not find_spec("matplotlib"):  # which is optional
        return
    from benchmarks import pictures

    for name, plot in ("peers", pictures.accuracy_against_time), ("kde", pictures.compare_kernels):
        if name in names and (results := read_results(out / f"{name}.json"))["runs"]:
            plot(results, out / f"{name}.png")


def _run_all(names: list[str], directory: Path | None, out: Path, sets: list[str] | None) -> bool:
    """Return whether anything was measured, or only pictures were asked for."""
    out.mkdir(parents=True, exist_ok=True)
    measured = names == ["pictures"]
    for name in names:
        if name == "pictures":
            _draw(directory, out)
        else:
            results = run(name, directory, out, sets)
            print(f"## {name}\n\n{table(name, out)}\n\n{results['machine']}\n")
            measured |= any(data in results["runs"] for data in EXPERIMENTS[name].sets.split())
    return measured


def _draw(directory: Path | None, out: Path) -> None:
    from benchmarks import pictures

    pictures.forest_example(out / "forest-example.png")
    try:
        pictures.latent_space(directory, out / "latent-space.png")
    except FileNotFoundError as missing:
        print(f"pictures: skipped the latent space: {missing}", file=sys.stderr)


def _write_docs(names: list[str], out: Path) -> None:
    insert(ROOT / "README.md", "headline", headline(out))
    for page in "README.md", "docs/benchmarks.md":
        insert(ROOT / page, "overview", overview(out))
    for name in names:
        for path in ROOT.glob("docs/*.md"):
            insert(path, name, table(name, out))


if __name__ == "__main__":
    main()

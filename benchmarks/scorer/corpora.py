"""``python -m benchmarks.scorer.corpora DIRECTORY``: embed labelled texts from Debian's packages.

They add families of text to the scorer's training data, and none is a clustering benchmark.
"""

import argparse
import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dpsc_jax.pretrained import Pretrained

type Records = Iterator[tuple[str, str]]

MIN_CLASS_ROWS = 15


def read_wordnet(root: Path, by_hypernym: bool) -> Records:
    """Yield the glosses of WordNet's nouns, labelled by hypernym or else by lexicographer file."""
    for line in (root / "usr/share/wordnet/data.noun").read_text().splitlines():
        if match := re.match(r"\d+ (\d+) n .*? @i? (\d+) .*\| ([^;]+)", line):
            yield match[2 if by_hypernym else 1], match[3].strip()


def read_foldoc(root: Path) -> Records:
    """Yield the first paragraphs of FOLDOC's entries, labelled by their one subject."""
    text = gzip.decompress((root / "usr/share/dictd/foldoc.dict.dz").read_bytes()).decode()
    for subject, paragraph in re.findall(r"\n\n {3}<([a-z ]+)> ((?:.+\n)+)", text):
        yield subject, " ".join(re.sub("[{}]", "", paragraph).split()[:30])


def read_packages(root: Path, pattern: str) -> Records:
    """Yield a description for each project's home page, labelled by one match of ``pattern``."""
    projects = {}
    for record in (root / "Packages").read_text().split("\n\n"):
        fields = dict(re.findall(r"^(Description|Homepage): (.*)", record, re.MULTILINE))
        if len(fields) == 2 and len(labels := re.findall(pattern, record, re.MULTILINE)) == 1:
            projects[fields["Homepage"]] = labels[0], fields["Description"]
    return iter(projects.values())


def draw_classes(records: Records, class_count: int, class_rows: int) -> list[list[str]]:
    """Draw at most ``class_rows`` distinct texts from each of at most ``class_count`` classes."""
    rng, classes = np.random.default_rng(0), defaultdict(list)
    for text, label in {text: label for label, text in records}.items():
        classes[label].append(text)
    large = [
        texts for texts in classes.values() if len(texts) >= max(MIN_CLASS_ROWS, class_rows // 2)
    ]
    drawn = rng.permutation(len(large))[:class_count]
    return [rng.permutation(large[index])[:class_rows].tolist() for index in drawn]


def main() -> None:
    """Write one ``.npz`` file for each corpus."""
    parser = argparse.ArgumentParser("python -m benchmarks.scorer.corpora", description=__doc__)
    parser.add_argument("directory", type=Path, help="where the files are written")
    parser.add_argument(
        "--root",
        type=Path,
        default=Path(),
        help="with wordnet-base and dict-foldoc unpacked, and apt's index as 'Packages'",
    )
    options = parser.parse_args()
    corpora = {
        "wordnet_hypernyms": (read_wordnet(options.root, by_hypernym=True), 120, 45),
        "wordnet_fields": (read_wordnet(options.root, by_hypernym=False), 20, 150),
        "foldoc_subjects": (read_foldoc(options.root), 24, 100),
        "debian_sections": (read_packages(options.root, r"^Section: (.*)"), 24, 120),
        "debian_media": (read_packages(options.root, r"\bworks-with::([\w:-]+)"), 30, 60),
    }
    encoder = Pretrained.find(modality="texts")
    for name, arguments in corpora.items():
        classes = draw_classes(*arguments)
        encoded, _ = encoder.encode([text for texts in classes for text in texts])
        labels = np.arange(len(classes)).repeat([len(texts) for texts in classes])
        np.savez(options.directory / f"{name}.npz", x=np.float16(encoded.features), y=labels)


if __name__ == "__main__":
    main()

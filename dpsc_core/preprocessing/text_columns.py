"""What a column of text holds: numbers, yes and no, dates, or words."""

import polars as pl

from dpsc_core.preprocessing.numbers import MISSING, parse_any_number, parse_number

SAMPLE = 200
FLAGS = {"true": True, "false": False, "yes": True, "no": False, "wahr": True, "falsch": False}
DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %B %Y", "%d-%b-%Y", "%B %d, %Y"),
)
TIMES = ("", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M")
CLOCKS = (" %I:%M %p", " %I:%M:%S %p")
FEW_LEVELS = 12
FEW_WORDS = 5


class CellError(ValueError):
    """The cell in ``row`` does not fit its column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def infer_text_type(cells: pl.Series) -> str:
    """Return "number", "flag", "text", or the ``strftime`` format of the dates in ``cells``."""
    sample = _drop_missing(cells.gather_every(len(cells) // SAMPLE + 1))
    sample = sample if len(sample) else _drop_missing(cells).head(SAMPLE)
    values = [parse_any_number(cell) for cell in sample]
    words = [cell for cell, value in zip(sample, values, strict=True) if value is None]
    if len(words) < sum(v is not None and v == v for v in values) or not words:
        # A few words among numbers are mistakes to report, unless they are grades such as "4+",
        # or so many that the numbers are codes.
        repeated = len(words) >= max(2 * len(set(words)), len(sample) / 20)
        grades = repeated and sample.n_unique() <= FEW_LEVELS and "#" not in "".join(words)
        codes = len(set(words)) > max(FEW_WORDS, len(sample) / 10)
        return "text" if words and (grades or codes) else "number"
    if sample.str.to_lowercase().is_in(list(FLAGS)).all():
        known = _drop_missing(cells.unique()).str.to_lowercase().is_in(list(FLAGS)).all()
        return "flag" if known else "text"
    return _infer_date_format(cells, sample) or "text"


def convert_text(cells: pl.Series, kind: str, mark: str = ".") -> pl.Series:
    """Return the text ``cells`` as the ``kind`` that :func:`infer_text_type` gave."""
    if kind == "number":
        return _parse_numbers(cells, mark)
    if kind == "text":
        return _mask_missing(cells, MISSING - {"none"})
    levels = cells.drop_nulls().unique()  # which are few beside the rows
    plain = _mask_missing(levels, MISSING | {"-"})
    if kind == "flag":
        values = plain.str.to_lowercase().replace_strict(
            FLAGS, default=None, return_dtype=pl.Boolean
        )
    else:
        values = _parse_dates(plain, kind)
        if values.null_count() > plain.null_count():  # ISO dates fit a column of any form
            for time in TIMES:
                values = values.fill_null(_parse_dates(plain, DAYS[0] + time).cast(values.dtype))
    if len(odd := levels.filter(values.is_null() & plain.is_not_null())):
        _require_all(cells, cells.is_in(odd.implode()), "is unlike the column's others")
    return cells.replace_strict(levels, values, default=None, return_dtype=values.dtype)


def normalise_text(cells: pl.Series) -> pl.Series:
    """Return text without outer spaces, and with one spelling of each accent."""
    return cells.str.strip_chars().str.normalize("NFC")


def _drop_missing(cells: pl.Series) -> pl.Series:
    return _mask_missing(cells, MISSING | {"-"}).drop_nulls()


def _mask_missing(cells: pl.Series, words: set[str]) -> pl.Series:
    levels = cells.unique()
    plain = normalise_text(levels)
    is_missing = plain.str.to_lowercase().is_in(list(words))
    if not is_missing.any() and plain.equals(levels):
        return cells
    return cells.replace(levels, plain.set(is_missing.fill_null(False), None))


def _parse_numbers(cells: pl.Series, mark: str) -> pl.Series:
    plain = cells if mark == "." else cells.str.replace_many([".", ","], ["_", "."])
    values = plain.cast(pl.Float64, strict=False)
    # The cast is far quicker than the full rules, and agrees with them on whatever it accepts.
    if dressed := cells.filter(values.is_null()).drop_nulls().unique().to_list():
        parsed = {cell: parse_number(cell, mark) for cell in dressed}
        values = values.fill_null(
            cells.replace_strict(parsed, default=None, return_dtype=pl.Float64)
        )
    broken = (values.is_null() & cells.is_not_null()) | values.is_infinite()
    _require_all(cells, broken, "is not a finite number written like the table's others")
    return values.fill_nan(None)


def _parse_dates(cells: pl.Series, form: str) -> pl.Series:
    moments = cells.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    return moments if ":" in form else moments.dt.date()


def _infer_date_format(cells: pl.Series, sample: pl.Series) -> str | None:
    dated = sample.filter(sample.str.contains(r"^\w+[-/. ]\w+[-/., ]+\d+([ T]\d.*)?$"))
    if 2 * len(dated) <= len(sample):
        return None
    first = dated.head(1)
    short_year = not first.str.contains(r"^[^:]*\d{4}").all()
    days = [day.replace("Y", "y") for day in DAYS[2:]] if short_year else DAYS
    forms = [day + time for day in days for time in (*TIMES, *CLOCKS)]
    present = _drop_missing(cells.unique(maintain_order=True))
    readings = {
        form: _parse_dates(present, form) for form in forms if _parse_dates(first, form).count()
    }
    whole = [form for form, dates in readings.items() if not dates.has_nulls()]
    if len(whole) > 1 and not readings[whole[0]].equals(readings[whole[1]]):
        doubtful = present.filter(readings[whole[0]] != readings[whole[1]])[0]
        problem = "may have the day or the month first; write dates as 2024-01-31"
        _require_all(cells, cells.str.strip_chars() == doubtful, problem)
    return whole[0] if whole else None


def _require_all(cells: pl.Series, broken: pl.Series, problem: str) -> None:
    if broken.any():
        row = broken.arg_true()[0]
        raise CellError(row, f"{cells[row].strip()[:40]!r} {problem}")

"""Reads CSV tables with any common separator, decimal mark or letter case, and title or blank rows."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unicodedata import normalize

from mammocad._support.errors import InputError, format_names
from mammocad.datasets._files import read_text

_HEADER_WITHIN_ROWS = 50
_BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
_FRACTION = re.compile(r"[+-]?\d*([.,])\d+")
_FRACTION_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}([., '])\d{3}(?!\d)(?!\1)([.,]\d+)?")

Item = TypeVar("Item")
Value = TypeVar("Value")


def normalise_keyword(text: str) -> str:
    """Normalise the case and punctuation of a heading or category: ``Spacing (mm)`` is ``spacing_mm``."""
    return "_".join(re.findall(r"[^\W_]+", normalize("NFKC", text).casefold()))


def normalise_id(text: str) -> str:
    """Normalise the case of an id, and the zeros that a spreadsheet adds or removes.

    >>> normalise_id("007"), normalise_id("7.0"), normalise_id("p_007")
    ('7', '7', 'P_007')
    """
    text = normalize("NFKC", text).upper()
    if re.fullmatch(r"\d[.,]\d+E\+\d+", text):
        raise InputError("an id was rounded by a spreadsheet; save its column as text")
    number = re.fullmatch(r"(\d+)([.,]0)?", text)
    return number[1].lstrip("0") or "0" if number else text


@dataclass(frozen=True)
class Row:
    """One row of a table. A column that the table lacks reads as blank."""

    line: int
    cells: Mapping[str, str]
    decimal_mark: str | None = None
    columns: frozenset[str] = frozenset()

    def get_text(self, column: str) -> str:
        """Return the cell, or ``""`` for placeholders such as ``N/A``."""
        value = self.cells.get(column, "")
        return "" if value.casefold() in _BLANKS else value

    def get_required(self, column: str) -> str:
        """Return the cell; a blank one is an InputError."""
        if not (value := self.get_text(column)):
            raise InputError(f"{column} is blank")
        return value

    def get_choice(self, column: str, meanings: Mapping[str, Value]) -> Value | None:
        """Return the entry of ``meanings`` for the cell's keyword, or ``None`` for a blank cell."""
        if not (value := self.get_text(column)):
            return None
        if normalise_keyword(value) not in meanings:
            raise InputError(f"{column} is {value!r}, not one of {', '.join(meanings)}")
        return meanings[normalise_keyword(value)]

    def get_number(self, column: str) -> float:
        """Parse a finite number, with either decimal mark and an optional unit."""
        unit = "mm" if column.endswith("_mm") else "px"
        value = digits = (
            normalize("NFKC", self.get_required(column)).replace("\u2212", "-").removesuffix(unit).strip()
        )
        if match := _FRACTION_OR_THOUSANDS.fullmatch(value):
            if self.decimal_mark is None:
                raise InputError(
                    f"{column} is {value!r}: a fraction or thousands? Write it as 1234 or 1.2340"
                )
            digits = value if match[1] == self.decimal_mark else value.replace(match[1], "")
        elif not _FRACTION.fullmatch(value) and (match := _GROUPED.fullmatch(value)):
            digits = value.replace(match[1], "")
        try:
            number = float(digits.replace(",", "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or abs(number) > 1e9:
            raise InputError(f"{column} is {value!r}, not a usable number")
        return number

    def get_numbers(self, *columns: str) -> tuple[float, ...] | None:
        """Parse a group of numbers; return ``None`` if all are blank."""
        return tuple(map(self.get_number, columns)) if any(map(self.get_text, columns)) else None


def read_table(path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None) -> list[Row]:
    """Return the rows below the first row that names the ``required`` columns or their ``aliases``."""
    text = read_text(path)
    missing = list(required)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        records = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        try:
            for _, cells in itertools.islice(records, _HEADER_WITHIN_ROWS):
                header = _normalise_header(cells, aliases or {})
                missing = min(missing, [name for name in required if name not in header], key=len)
                if not missing:
                    # Files that were joined repeat their header.
                    body = [(line, row) for line, row in records if any(row) and row != cells]
                    return _build_rows(path, header, body, separator)
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    raise InputError(
        f"{path}: found no column {' or '.join(map(repr, missing))}. "
        f"It must be a UTF-8 CSV file whose header names {', '.join(required)}"
    )


def _normalise_header(cells: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    words = [normalise_keyword(cell).removesuffix("_px") for cell in cells]
    taken = set(words)
    return [word if aliases.get(word, word) in taken else aliases[word] for word in words]


def _build_rows(
    path: Path, header: list[str], body: list[tuple[int, list[str]]], separator: str
) -> list[Row]:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        repeated = next(a for a, b in itertools.pairwise(sorted(named)) if a == b)
        raise InputError(f"{path}: two columns mean {repeated!r}; remove or rename one")
    for line, cells in body:
        if any("\n" in cell and cell.count(separator) > len(header) // 2 for cell in cells):
            raise InputError(f"{path}: a quote opened before line {line} is never closed")
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more cells than headings; quote any that hold {separator!r}"
            )

    decimal_marks = {
        match[1]
        for cell in {cell for _, cells in body for cell in cells}
        if (match := _FRACTION.fullmatch(cell)) and not _FRACTION_OR_THOUSANDS.fullmatch(cell)
    } or ({"."} if separator == "," else set())
    decimal_mark, columns = decimal_marks.pop() if len(decimal_marks) == 1 else None, frozenset(header)
    return [Row(line, dict(zip(header, cells, strict=False)), decimal_mark, columns) for line, cells in body]


def parse_rows(path: Path, rows: Iterable[Row], parse: Callable[[Row], Item]) -> list[Item]:
    """Parse every row, or raise one error that names the unusable ones."""
    items, problems = [], []
    for row in rows:
        try:
            items.append(parse(row))
        except InputError as error:
            problems.append(f"line {row.line}: {error}")
    if problems:
        raise InputError(f"{path}: " + format_names(problems, "; "))
    return items

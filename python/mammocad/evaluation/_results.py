"""What an evaluation returns, and the files that it is saved as."""

import csv
import itertools
import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mammocad import __version__
from mammocad._support._cached import cached_property
from mammocad._support.errors import InputError
from mammocad._support.permissions import compute_permissions
from mammocad.datasets import Case
from mammocad.evaluation import _table
from mammocad.evaluation._matching import CaseResult
from mammocad.evaluation._metrics import Metrics
from mammocad.io import atomic_write, escape_csv_cell
from mammocad.scoring import Estimate

FORMAT_VERSION = 1

_FORMAT = "mammocad-evaluation"
_FILES = (
    *("results.json", "marks.csv", "misses.csv", "folds.csv", "misses.html"),
    *("froc.png", "roc.png", "malignancy.png"),
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of one or more methods on the same images. Each mapping by method is in the order provided.

    Attributes:
        dataset, settings, methods: What was run, for the record.
        folds: The fold of each image.
        case_results: For each method, the result of each scored image.
        figures: For each method, its estimates by name.
        notes: What a reader of the metrics should know.
        left_out: The unusable images that were skipped, each with the reason.
        inputs: The files of marks and the split file, which saving must not replace.
    """

    dataset: str
    settings: Mapping[str, Any]
    methods: Mapping[str, Mapping[str, Any]]
    folds: Mapping[str, str] = field(repr=False)
    case_results: Mapping[str, Sequence[CaseResult]] = field(repr=False)
    figures: Mapping[str, Metrics] = field(repr=False)
    notes: Sequence[str] = field(repr=False)
    left_out: Mapping[str, str] = field(repr=False)
    inputs: Sequence[Path] = field(repr=False)

    @cached_property
    def differences(self) -> dict[tuple[str, str], dict[str, Estimate]]:
        """For each pair ``(earlier, later)`` of methods, later minus earlier on the same resamples."""
        return {
            (first, second): later.subtract(earlier)
            for (first, earlier), (second, later) in itertools.combinations(self.figures.items(), 2)
        }

    @property
    def cases(self) -> list[Case]:
        """The images that were scored."""
        return [result.case for result in next(iter(self.case_results.values()))]

    def __str__(self) -> str:
        """The main metrics, as the command prints them."""
        patients = len({case.patient for case in self.cases})
        return (
            f"{self.dataset}: {len(self.cases)} images of {patients} patients; "
            f"hit rule {self.settings['hit']}; 95% intervals in brackets"
            f"\n\n{_table.render(self.figures, self.differences)}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of ``results.json``. It names images, never patients."""
        cases = self.cases
        return {
            "format": _FORMAT,
            "version": FORMAT_VERSION,
            "mammocad": __version__,
            "dataset": self.dataset,
            "images": len(cases),
            "normal_images": sum(case.normal for case in cases),
            "patients": len({case.patient for case in cases}),
            "settings": dict(self.settings),
            "methods": {
                label: {**self.methods[label], **_serialise_metrics(each)}
                for label, each in self.figures.items()
            },
            "differences": [
                {"method": second, "minus": first, "figures": _serialise_estimates(metrics)}
                for (first, second), metrics in self.differences.items()
            ],
            "notes": list(self.notes),
            "left_out": dict(self.left_out),
        }

    def save(self, directory: str | os.PathLike[str], *, overwrite: bool = False) -> Path | None:
        """Write ``results.json``, CSV files of the marks, misses and folds, the plots and ``misses.html``.

        Args:
            directory: The output directory. An earlier run in it is moved to ``earlier/N`` below it.
            overwrite: Replace an earlier run instead of moving it.

        Returns:
            The directory that an earlier run was moved to, or ``None``.

        Raises:
            InputError: An input file or a file that no evaluation wrote would be replaced.
        """
        directory = Path(directory)
        check_output(directory, self.inputs)
        archive = None if overwrite else _archive_earlier_run(directory, self.inputs)
        from mammocad.evaluation import _misses, _plots

        permissions = 0o666
        for path in [*self.inputs, *(case.path for case in self.cases if case.path)]:
            permissions &= compute_permissions(str(path), directory.resolve())
        with atomic_write(directory / "results.json", "w", permissions) as file:
            json.dump(self.to_dict(), file, indent=1, allow_nan=False, default=str)
        _write_csv(directory / "marks.csv", self._list_mark_rows(), permissions)
        _write_csv(directory / "misses.csv", self._list_miss_rows(), permissions)
        if (directory / "folds.csv").resolve() not in map(Path.resolve, self.inputs):
            _write_csv(directory / "folds.csv", [("image", "fold"), *self.folds.items()], permissions)
        _plots.save(self.figures, self.dataset, directory, permissions)
        _misses.save(self.case_results, self.dataset, directory / "misses.html", permissions)
        return archive

    def _list_mark_rows(self) -> Iterator[Sequence[Any]]:
        yield "method", "image", "kind", "row", "col", "radius_mm", "score", "malignancy", "kept", "hit"
        for label, results in self.case_results.items():
            for result in results:
                for mark, hits in zip(result.report.findings, result.hits, strict=True):
                    values = mark.row, mark.col, mark.radius_mm, mark.score, mark.malignancy
                    verdicts = int(result.is_retained(mark)), int(hits.any())
                    yield label, result.case.name, mark.kind, *values, *verdicts

    def _list_miss_rows(self) -> Iterator[Sequence[Any]]:
        yield "method", "image", "kind", "pathology", "top", "left", "height", "width", "best_score"
        for label, results in self.case_results.items():
            for result in results:
                for index, candidate in result.list_misses():
                    lesion = result.case.lesions[index]
                    best = candidate.score if candidate else None
                    yield label, result.case.name, lesion.kind, lesion.pathology, *lesion.box, best


def check_output(directory: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError if saving in ``directory`` would replace an input or a file of another program."""
    if find_spec("matplotlib") is None:
        raise InputError("saving plots needs matplotlib: pip install 'mammocad[research]'")
    provided, has_earlier_run = set(map(Path.resolve, inputs)), _holds_results(directory)
    for path in (directory / name for name in _FILES):
        if path.resolve() not in provided:
            if path.exists() and not has_earlier_run:
                raise InputError(f"{path} is not mammocad's and would be replaced; choose another directory")
        elif path.name != "folds.csv":  # which is then left as it is
            raise InputError(
                f"saving in {directory} would replace the input {path}; choose another directory"
            )
    directory.mkdir(parents=True, exist_ok=True)


def _archive_earlier_run(directory: Path, inputs: Iterable[Path]) -> Path | None:
    if not _holds_results(directory):
        return None
    candidates = (directory / "earlier" / str(number) for number in itertools.count(1))
    archive = next(path for path in candidates if not path.exists())
    archive.mkdir(parents=True)
    input_paths = set(map(Path.resolve, inputs))
    # results.json moves last: after an interruption it still identifies the remaining files.
    for path in filter(Path.exists, (directory / name for name in reversed(_FILES))):
        if path.resolve() in input_paths:
            shutil.copy2(path, archive)
        else:
            path.rename(archive / path.name)
    return archive


def _holds_results(directory: Path) -> bool:
    """Return whether an evaluation wrote ``results.json``, which precedes its other files."""
    with suppress(OSError), (directory / "results.json").open("rb") as file:
        return _FORMAT.encode() in file.read(100)
    return False


def _write_csv(path: Path, rows: Iterable[Sequence[Any]], permissions: int) -> None:
    with atomic_write(path, "w", permissions) as file:
        csv.writer(file).writerows(
            [escape_csv_cell(c) if isinstance(c, str) else c for c in row] for row in rows
        )


def _serialise_metrics(metrics: Metrics) -> dict[str, Any]:
    return {
        "false_marks_counted_on": {
            kind: "normal images" if normals else "all images" for kind, normals in metrics.on_normals.items()
        },
        "figures": _serialise_estimates(metrics),
        "curves": {
            name: {axis: [*map(_round_finite, values)] for axis, values in curve.items()}
            for name, curve in metrics.curves.items()
        },
    }


def _serialise_estimates(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    return {
        name: {
            "value": _round_finite(each.value),
            "low": _round_finite(each.low),
            "high": _round_finite(each.high),
            **each.counts,
        }
        for name, each in estimates.items()
    }


def _round_finite(value: float) -> float | None:
    return round(float(value), 6) if math.isfinite(value) else None

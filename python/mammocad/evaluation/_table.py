"""Formats the main metrics as text: one block per topic, with one row per method."""

from collections.abc import Iterator, Mapping

from mammocad.datasets._cases import MARKED_AS
from mammocad.evaluation._metrics import Metrics
from mammocad.findings import KINDS
from mammocad.scoring import Estimate

_Estimates = Mapping[str, Estimate]


def render(metrics: Mapping[str, Metrics], differences: Mapping[tuple[str, str], _Estimates]) -> str:
    """In each block, the methods that it concerns, then the paired difference of each from the first."""
    blocks = []
    for title, columns in _list_blocks(metrics):
        columns = {head: name for head, name in columns.items() if any(name in f for f in metrics.values())}
        if not columns:
            continue
        first, *others = (label for label, each in metrics.items() if each.keys() & columns.values())
        rows: list[tuple[str, _Estimates, str]] = [(label, metrics[label], "") for label in (first, *others)]
        rows += [(f"{label} - {first}", differences[first, label], "+") for label in others]
        lines = [["", *columns]]
        for label, each, sign in rows:
            if each.keys() & columns.values():
                lines.append(
                    [label, *(_format_cell(name, each.get(name), sign) for name in columns.values())]
                )
        for label in (first, *others):
            lines += _list_density_rows(label, metrics[label], list(columns.values()))
        blocks.append("\n  ".join([title, *_align_columns(lines)]))
    return "\n\n".join(blocks)


def _list_density_rows(label: str, metrics: Metrics, names: list[str]) -> Iterator[list[str]]:
    """Yield a row for each density category that has any of the metrics ``names``."""
    for density in metrics.densities:
        keys = [name.replace("/", f"/density/{density}/", 1) for name in names]
        if any(key in metrics for key in keys if "/" in key):
            yield [f"{label}, density {density}", *(_format_cell(key, metrics.get(key), "") for key in keys)]


def _align_columns(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _list_blocks(metrics: Mapping[str, Metrics]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each block's title and the metric name under each of its headings."""
    normals = any(on_normals for each in metrics.values() for on_normals in each.on_normals.values())
    image = "normal image" if normals else "image"
    for kind in KINDS:
        rates = {f"at {rate}": f"{kind}/sensitivity_at_{rate}" for rate in (0.25, 0.5, 1)}
        yield f"{kind}: lesions detected, by false positives per {image}", rates
        point = {
            "sensitivity": "sensitivity",
            f"false positives per {image}": "false_marks_per_image",
            "Dice": "dice",
        }
        yield f"{kind}: at the operating point", _add_prefix(kind, point)
        probability = {"AUC": "auc", "accuracy": "accuracy", "calibration error": "calibration_error"}
        yield f"{kind}: malignancy of the annotated lesions", _add_prefix(f"{kind}/malignancy", probability)
    others: dict[str, str] = {kind: f"{kind}/sensitivity_at_1" for kind in MARKED_AS if kind not in KINDS}
    yield f"other lesions detected, at 1 false positive per {image}", others
    yield "AUC by image", {kind: f"{kind}/image/auc" for kind in (*KINDS, "any")}
    confusion = {name: name for name in ("sensitivity", "specificity", "kappa")}
    yield "abnormal images, at the operating point", _add_prefix("any/image", confusion)
    unmarked = {"BI-RADS 1": "any/birads_1_unmarked", "all": "any/normal_unmarked"}
    yield "normal images with no mark, at the operating point", unmarked
    yield "breasts with cancer against the rest, by mean image score", {"AUC": "cancer/breast/auc"}
    yield "studies: AUC for cancer", {"breasts": "study/breast/auc", "studies": "study/study/auc"}
    for kind in KINDS:
        columns = {"at 0.25": "sensitivity_at_0.25", "gain": "gain_at_0.25", "paired": "paired"}
        yield f"studies: {kind} detected with all views", _add_prefix(f"study/{kind}", columns)
    columns = {"kappa": "kappa", "rank correlation": "rank_correlation", "CC to MLO gap": "view_gap"}
    yield "density against the radiologist's category", _add_prefix("density", columns)
    yield "time per image", {"median, ms": "seconds_per_image"}


def _add_prefix(prefix: str, columns: Mapping[str, str]) -> dict[str, str]:
    return {heading: f"{prefix}/{name}" for heading, name in columns.items()}


def _format_cell(name: str, estimate: Estimate | None, sign: str) -> str:
    if estimate is None:
        return "-"
    scale, style = (1000, f"{sign}.1f") if name == "seconds_per_image" else (1, f"{sign}.2f")
    value, low, high = (format(scale * each, style) for each in (estimate.value, estimate.low, estimate.high))
    counts = estimate.counts
    return f"{value} ({low}, {high})" + (f" {counts['count']}/{counts['of']}" if "count" in counts else "")

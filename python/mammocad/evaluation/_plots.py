"""The FROC, ROC and calibration plots. They use no pyplot, which would affect the host's figures."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mammocad.evaluation._metrics import Metrics
from mammocad.io import atomic_write

_COLUMNS = 3
_MAX_BANDS = 2  # more are unreadable
_KIND_TITLES = {
    "any": "Any lesion",
    "cancer": "Cancer",
    "calcifications": "Calcifications",
    "mass": "Masses",
    "distortion": "Distortions",
    "asymmetry": "Asymmetries",
    "other": "Other lesions",
}
_UNIT_TITLES = {"": "", "image": ", by image", "breast": ", by breast", "malignancy": ", malignancy"}


def save(metrics: Mapping[str, Metrics], dataset: str, directory: Path, permissions: int) -> None:
    """Write ``froc.png``, ``roc.png`` and ``malignancy.png``, each with all the methods on it."""
    names = list(dict.fromkeys(name for each in metrics.values() for name in each.curves))
    names.sort(key=lambda name: name.startswith("any/"))
    rocs = [name for name in names if name.endswith("/image/roc")]
    rocs += [name for name in names if name.endswith("/breast/roc") and _differs_from_images(name, metrics)]
    pages = {
        "froc": [name for name in names if name.endswith("/froc")],
        "roc": rocs,
        "malignancy": [name for name in names if "/malignancy/" in name],
    }
    for page, panels in pages.items():
        path = directory / f"{page}.png"
        if not panels:
            path.unlink(missing_ok=True)  # an earlier run's plot would be mistaken for this one's
            continue
        columns = 2 if len(panels) == 4 else min(len(panels), _COLUMNS)
        rows = -(-len(panels) // columns)
        figure = Figure(figsize=(5 * columns, 5.4 * rows), layout="constrained")
        figure.suptitle(dataset, parse_math=False)
        for index, name in enumerate(panels, 1):
            _draw_panel(figure.add_subplot(rows, columns, index), name, metrics)
        with atomic_write(path, "wb", permissions) as file:
            figure.savefig(file, format="png", dpi=110)


def _differs_from_images(name: str, metrics: Mapping[str, Metrics]) -> bool:
    """Whether any breast has more than one image."""
    breast = name.replace("/roc", "/auc")
    image = breast.replace("/breast/", "/image/")
    return any(
        image not in each or each[breast].counts != each[image].counts
        for each in metrics.values()
        if breast in each
    )


def _draw_panel(axes: Axes, name: str, metrics: Mapping[str, Metrics]) -> None:
    stem, _, plot = name.rpartition("/")
    draw, headline, caption = {
        "froc": (_draw_froc, "sensitivity_at_1", "At 1 false positive"),
        "roc": (_draw_roc, "auc", "AUC"),
        "calibration": (_draw_calibration, "calibration_error", "Calibration error"),
    }[plot]
    keys, labels = [], []
    for index, (label, each) in enumerate(metrics.items()):
        if name in each.curves:
            colour, estimate = f"C{index}", each[f"{stem}/{headline}"]
            draw(axes, stem, each, colour)
            if "low" in (curve := each.curves[name]) and len(metrics) <= _MAX_BANDS:
                band = curve["x"], curve["low"], curve["high"]
                axes.fill_between(*band, step="post", color=colour, alpha=0.12, linewidth=0)
            keys.append(Line2D([], [], color=colour))
            labels.append(f"{label}: {estimate.value:.2f} ({estimate.low:.2f} to {estimate.high:.2f})")
            counts = " against ".join(str(n) for what, n in estimate.counts.items() if what != "count")
    kind, _, unit = stem.partition("/")
    axes.set_title(f"{_KIND_TITLES[kind]}{_UNIT_TITLES[unit]} ({counts})")
    if plot != "froc":
        axes.plot([0, 1], [0, 1], color="0.6", linestyle=":")
        axes.set_xlim(-0.02, 1.02)
    axes.set_ylim(-0.02, 1.02)
    axes.grid(alpha=0.3)
    # Below the axes, where it hides no curve.
    legend = axes.legend(
        keys, labels, loc="upper center", bbox_to_anchor=(0.5, -0.16), fontsize=8, title_fontsize=8
    )
    legend.set_title(f"{caption} (95% interval)")
    for text in legend.get_texts():
        text.set_parse_math(False)


def _draw_froc(axes: Axes, kind: str, metrics: Metrics, colour: str) -> None:
    curve = metrics.curves[f"{kind}/froc"]
    axes.step(curve["x"], curve["y"], where="post", color=colour)
    minimum, maximum = curve["x"][[0, -1]]
    rate, detected = (metrics[f"{kind}/{name}"].value for name in ("false_marks_per_image", "sensitivity"))
    marker = "<" if rate < minimum else ">" if rate > maximum else "o"  # an arrow for a point beyond the axis
    axes.plot(min(max(rate, minimum), maximum), detected, marker, color=colour, clip_on=False)
    axes.set_xscale("log", base=2)
    axes.set_xticks([2**power for power in range(-4, 4)], ["1/16", "1/8", "1/4", "1/2", "1", "2", "4", "8"])
    image = "normal image" if metrics.on_normals[kind] else "image"
    axes.set(
        xlim=(minimum, maximum),
        xlabel=f"False positives per {image} (dot: operating point)",
        ylabel="Sensitivity",
    )


def _draw_roc(axes: Axes, stem: str, metrics: Metrics, colour: str) -> None:
    curve = metrics.curves[f"{stem}/roc"]
    axes.plot(curve["x"], curve["y"], color=colour)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity")


def _draw_calibration(axes: Axes, stem: str, metrics: Metrics, colour: str) -> None:
    curve = metrics.curves[f"{stem}/calibration"]
    axes.plot(curve["x"], curve["y"], color=colour, linewidth=0.7)
    axes.scatter(curve["x"], curve["y"], 500 * curve["count"] / curve["count"].sum(), color=colour, alpha=0.7)
    axes.set(xlabel="Stated probability (a dot's area: its lesions)", ylabel="Fraction malignant")

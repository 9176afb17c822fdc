"""An HTML page with a rendering of each missed lesion."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from PIL import Image

from mammocad import drawing
from mammocad._support.parallel import ordered_map
from mammocad.evaluation._matching import CaseResult
from mammocad.io import atomic_write

MAX_IMAGES = 300
_PIXELS = 280
_MIN_CROP_MM = 40


def save(results: Mapping[str, Sequence[CaseResult]], dataset: str, path: Path, permissions: int) -> None:
    """Write the page. The images with the most misses come first."""
    by_image = [dict(zip(results, each, strict=True)) for each in zip(*results.values(), strict=True)]
    counted = [(sum(len(result.list_misses()) for result in each.values()), each) for each in by_image]
    missed = [each for count, each in sorted(counted, key=lambda pair: -pair[0]) if count]
    cards = [card for cards in ordered_map(_render_cards, missed[:MAX_IMAGES]) for card in cards]
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    template = pages.get_template("misses.html")
    with atomic_write(path, "w", permissions) as file:
        file.write(template.render(dataset=dataset, cards=cards, more=len(missed[MAX_IMAGES:])))


def _render_cards(results: Mapping[str, CaseResult]) -> list[dict[str, Any]]:
    """A card for each lesion of one image that any method missed."""
    missed_by: dict[int, list[tuple[str, float | None]]] = {}
    for label, result in results.items():
        for index, candidate in result.list_misses():
            missed_by.setdefault(index, []).append((label, candidate.score if candidate else None))
    first = next(iter(results.values()))
    case, image = first.case, first.case.read()
    marks = list(filter(first.is_retained, first.report.findings)) if len(results) == 1 else []

    cards = []
    for index, methods in sorted(missed_by.items()):
        lesion = case.lesions[index]
        size_mm = max(side * mm for side, mm in zip(lesion.box[2:], image.spacing_mm, strict=True))
        rows, cols = (max(_MIN_CROP_MM, 2 * size_mm) / mm for mm in image.spacing_mm)
        around = lesion.row - rows / 2, lesion.col - cols / 2, rows, cols
        renderings = (
            drawing.overlay(image, marks, _PIXELS, [lesion.box]),
            drawing.crop(image, around, marks, _PIXELS, [lesion.box]),
        )
        cards.append(
            {
                "case": case,
                "lesion": lesion,
                "mm": size_mm,
                "methods": methods,
                "renderings": map(_encode_data_url, renderings),
            }
        )
    return cards


def _encode_data_url(rendering: Image.Image) -> str:
    buffer = io.BytesIO()
    rendering.save(buffer, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

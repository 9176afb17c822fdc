"""A Secondary Capture of the marked study, for viewers that display neither of the other objects."""

import io
import textwrap
from collections.abc import Sequence

from PIL import Image, ImageDraw
from pydicom import Dataset, uid

from mammocad.drawing._marks import draw_marks, load_font
from mammocad.io._silence import suppress_parser_output
from mammocad.report._hanging import Frame, arrange_pairs, select_main_images
from mammocad.report._study import StudyReport, describe_lesion
from mammocad.report.dicom._dataset import NOTICE, build_item, create_object, finalise_object
from mammocad.report.dicom._source import SourceReference

_PANEL_SIZE = 640, 960
_COLUMN_COUNT, _MAX_PANELS, _MAX_LISTED_LESIONS = 4, 16, 12
_FONT_SIZE, _LINE_HEIGHT = 28, 38


@suppress_parser_output()
def build_secondary_capture(
    study: StudyReport, references: Sequence[SourceReference | None], jpegs: Sequence[bytes | None]
) -> Dataset:
    """Build an RGB image of the study's summary above its marked views. ``jpegs`` are the pages' images."""
    sources = [reference for reference in references if reference]
    capture = create_object(uid.SecondaryCaptureImageStorage, "MG", sources[0].study_attributes)
    canvas = draw_study(study, jpegs)
    capture.update(
        build_item(
            ImageType=["DERIVED", "SECONDARY"],
            ConversionType="WSD",
            BodyPartExamined="BREAST",
            ImageLaterality="B"
            if len(study.analysis.breasts) == 2
            else next(iter(study.analysis.breasts), "U"),
            PatientOrientation="",
            BurnedInAnnotation="NO",  # the attribute refers to text that identifies the patient
            LossyImageCompression="01",
            SourceImageSequence=[source.build_instance_item() for source in sources],
            Rows=canvas.height,
            Columns=canvas.width,
            PhotometricInterpretation="RGB",
            SamplesPerPixel=3,
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
        )
    )
    capture.add_new("PixelData", "OB", canvas.tobytes())
    return finalise_object(capture)


def draw_study(study: StudyReport, jpegs: Sequence[bytes | None]) -> Image.Image:
    """Draw the summary and the main views, at one scale."""
    indices = [index for pair in arrange_pairs(study, select_main_images(study)) for index in pair][
        :_MAX_PANELS
    ]
    frames = {
        index: (frame := Frame(report, study.results[index].view), jpeg, frame.find_tissue_box(jpeg))
        for index in indices
        if (report := study.results[index].report) and (jpeg := jpegs[index])
    }
    width, height = _PANEL_SIZE
    scale = min((min(width / box[2], height / box[3]) for *_, box in frames.values()), default=1)
    column_count = min(max(len(indices), 2), _COLUMN_COUNT)
    line_length = 2 * column_count * width // _FONT_SIZE - 8
    lines = [part for line in _list_summary_lines(study) for part in textwrap.wrap(line, line_length)]
    top = (len(lines) + 1) * _LINE_HEIGHT
    canvas = Image.new("RGB", (column_count * width, top + -(-len(indices) // column_count) * height))
    context, font = ImageDraw.Draw(canvas), load_font(_FONT_SIZE)
    for row, line in enumerate(lines):
        context.text((16, (row + 0.5) * _LINE_HEIGHT), line, "white", font)
    for position, index in enumerate(indices):
        x, y, view = (
            position % column_count * width,
            top + position // column_count * height,
            study.results[index].view,
        )
        if index in frames:
            canvas.paste(_draw_panel(study, index, *frames[index], scale), (x, y))
        label = view.label + (
            "" if index in frames else ": no image" if study.results[index].report else ": FAILED"
        )
        context.rectangle((x, y, x + width, y + height), outline="#2c323b")
        offset, anchor = (width - 16, "ra") if view.laterality == "L" else (16, "la")
        context.text((x + offset, y + 8), label, "white", font, anchor, stroke_width=2, stroke_fill="black")
    return canvas


def _list_summary_lines(study: StudyReport) -> list[str]:
    lines = [f"mammocad. {NOTICE}.", f"Study: {study.describe_score()}"]
    lines += map(describe_lesion, study.analysis.lesions[:_MAX_LISTED_LESIONS])
    for result in study.results:
        notes = result.report.notes if result.report else ()
        lines += [f"{result.view.label or 'Image'}: {note.message}" for note in notes]
    return lines[:60]


def _draw_panel(
    study: StudyReport, index: int, frame: Frame, jpeg: bytes, box: Sequence[float], scale: float
) -> Image.Image:
    """Draw the tissue in ``box`` at ``scale`` pixels per millimetre, with the chest wall at the edge."""
    with Image.open(io.BytesIO(jpeg)) as stored:
        width, height = (max(1, round(side * scale)) for side in frame.size)
        rendering = stored.transpose(Image.Transpose.TRANSPOSE) if frame.view.transpose else stored
        rendering = rendering.resize((width, height), Image.Resampling.BILINEAR)
    if frame.view.flip_rows:
        rendering = rendering.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    if frame.view.flip_cols:
        rendering = rendering.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    alignment = {"R": 1, "L": 0}.get(frame.view.laterality, 0.5)
    left = round(alignment * (_PANEL_SIZE[0] - box[2] * scale) - box[0] * scale)
    top = round((_PANEL_SIZE[1] - box[3] * scale) / 2 - box[1] * scale)
    panel = Image.new("RGB", _PANEL_SIZE)
    panel.paste(rendering, (left, top))
    marks = [
        frame.create_mark(finding, str(lesion.number) if lesion else f"{finding.score:.2f}")
        for finding, lesion in study.list_marks(index)
    ]
    draw_marks(
        panel, [m._replace(x=left + m.x * scale, y=top + m.y * scale, radius=m.radius * scale) for m in marks]
    )
    return panel

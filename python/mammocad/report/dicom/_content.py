"""Constructors for the content items of a structured report."""

import json
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset

import mammocad
from mammocad.findings import Report
from mammocad.report.dicom._dataset import Code, build_item

CONTAINS, PROPERTY, MODIFIER = "CONTAINS", "HAS PROPERTIES", "HAS CONCEPT MOD"
CONTEXT, INFERRED = "HAS ACQ CONTEXT", "INFERRED FROM"

PERCENT = ("%", "UCUM", "Percent")
SIDES = {"L": ("80248007", "SCT", "Left breast"), "R": ("73056007", "SCT", "Right breast")}

_TEXT_KEYWORDS = {"TEXT": "TextValue", "DATE": "Date", "TIME": "Time"}


def dcm(value: str, meaning: str) -> Code:
    """Return a code of the DICOM scheme."""
    return value, "DCM", meaning


def build_code_sequence(code: Code) -> list[Dataset]:
    return [build_item(CodeValue=code[0], CodingSchemeDesignator=code[1], CodeMeaning=code[2])]


def build_content(
    relationship: str, value_type: str, name: Code | None, children: Sequence[Dataset] = (), **value: Any
) -> Dataset:
    content = build_item(RelationshipType=relationship, ValueType=value_type, **value)
    if name:
        content.ConceptNameCodeSequence = build_code_sequence(name)
    if children:
        content.ContentSequence = list(children)
    return content


def build_container(relationship: str, name: Code, children: Sequence[Dataset]) -> Dataset:
    return build_content(relationship, "CONTAINER", name, children, ContinuityOfContent="SEPARATE")


def build_coded(relationship: str, name: Code, value: Code, children: Sequence[Dataset] = ()) -> Dataset:
    return build_content(relationship, "CODE", name, children, ConceptCodeSequence=build_code_sequence(value))


def build_number(
    relationship: str, name: Code, value: float, unit: Code, children: Sequence[Dataset] = ()
) -> Dataset:
    measured = build_item(NumericValue=f"{value:.6g}", MeasurementUnitsCodeSequence=build_code_sequence(unit))
    return build_content(relationship, "NUM", name, children, MeasuredValueSequence=[measured])


def build_text(relationship: str, name: Code, text: str, value_type: str = "TEXT") -> Dataset:
    content = build_content(relationship, value_type, name)
    setattr(content, _TEXT_KEYWORDS[value_type], text.encode("ascii", "replace").decode())
    return content


def build_library_link(relationship: str, image_index: int) -> Dataset:
    """Refer to an image by its position in the tree: the library is the root's second item."""
    return build_item(RelationshipType=relationship, ReferencedContentItemIdentifier=[1, 2, image_index + 1])


def build_algorithm_items(report: Report | None) -> list[Dataset]:
    """TID 4019."""
    return [build_text(PROPERTY, name, text) for name, text in describe_algorithm(report).items()]


def describe_algorithm(report: Report | None) -> dict[Code, str]:
    texts = {
        dcm("111001", "Algorithm Name"): f"mammocad {report.method}" if report else "mammocad",
        dcm("111003", "Algorithm Version"): mammocad.__version__,
    }
    if report:
        settings = {"model": report.model, "thresholds": report.thresholds, "options": report.options}
        texts[dcm("111002", "Algorithm Parameters")] = json.dumps(settings, default=str)
    return texts

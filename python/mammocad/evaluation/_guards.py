"""Rejects training patients, and reports the images that an evaluation omits."""

from collections.abc import Mapping, Sequence

from mammocad._support.errors import InputError, format_names
from mammocad.datasets import Case
from mammocad.evaluation._entries import Entry
from mammocad.evaluation._marks import Marks
from mammocad.evaluation._matching import CaseResult
from mammocad.findings import KINDS
from mammocad.methods import Detector, TrainableMethod
from mammocad.scoring import Split


def select_unseen(
    cases: list[Case], detectors: Mapping[str, Detector], drop: bool
) -> tuple[list[Case], list[str]]:
    """Return the cases that no model was trained on, and notes. Any other is an error unless ``drop``."""
    notes = []
    for label, detector in detectors.items():
        patients = {case.patient for case in cases}
        if not (seen := {case.patient for case in cases if detector.model.training.includes(case)}):
            continue
        problem = f"{label}'s model was trained on {len(seen)} of the {len(patients)} patients"
        if not drop:
            raise InputError(
                f"{problem} to be scored, so its metrics would mislead. {_format_remedy(detector, seen)}"
            )
        if seen == patients:
            raise InputError(f"{problem}, so none is left to score")
        cases = [case for case in cases if case.patient not in seen]
        notes.append(f"{problem}; they are left out")
    return cases, notes


def _format_remedy(detector: Detector, seen: set[str]) -> str:
    if isinstance(detector.method, TrainableMethod):
        remedy = "Use --folds 5 to retrain it in each fold, or --unseen to score only the other patients"
    else:
        remedy = "--folds cannot retrain it; use --unseen to score only the other patients, or --split FILE"
    if any(patient.startswith("own:") for patient in seen):
        remedy += ". If different people merely share ids, give the manifest a source column"
    return remedy


def list_hidden_overlaps(detectors: Mapping[str, Detector], cases: Sequence[Case]) -> list[str]:
    """Return notes for DDSM against CBIS-DDSM, whose shared patients have different ids."""
    sources = {case.source for case in cases}
    return [
        f"{label}'s model was trained on {trained}, which shares patients with {scored} under other ids: "
        "its metrics may be optimistic"
        for label, detector in detectors.items()
        for trained, scored in (("cbis-ddsm", "ddsm"), ("ddsm", "cbis-ddsm"))
        if trained in detector.model.training.sources and scored in sources
    ]


def list_split_gaps(split: Split, cases: Sequence[Case], name: str | None) -> list[str]:
    """Return notes on the images that ``split`` omits, or scores because of another image of the patient."""
    notes = []
    listed = {*split.fold_of, *(case.patient for case in cases if name and case.split)}
    if unlisted := [case.name for case in cases if case.patient not in listed]:
        notes.append(
            f"left out {len(unlisted)} images that the split does not list: {format_names(unlisted)}"
        )
    moved = [
        case.name
        for case in cases
        if case.split not in (None, name) and split.fold_of.get(case.patient) == "test"
    ]
    if name and moved:
        notes.append(
            f"scored {len(moved)} training images whose patients have {name} images: {format_names(moved)}"
        )
    return notes


def list_coverage_gaps(label: str, entry: Entry, results: Sequence[CaseResult]) -> list[str]:
    """Return a note for each kind that a method could not analyse on some images."""
    looks_for = entry.thresholds if isinstance(entry, Marks) else entry.method.coarsest_mm
    reason = "the pixels are too coarse, or its model was not trained for them"
    if not any(result.report.thresholds for result in results):
        raise InputError(f"{label} can analyse no image here: for {' and '.join(looks_for)}, {reason}")
    skipped = {kind: sum(kind not in result.report.thresholds for result in results) for kind in KINDS}
    notes = [
        f"{label}, {kind}: {skipped[kind]} of {len(results)} images were not analysed, as {reason}"
        for kind in looks_for
        if skipped[kind]
    ]
    if isinstance(entry, Marks) and (silent := sum(each.case.name not in entry.by_case for each in results)):
        notes.append(f"{label} has no row for {silent} of {len(results)} images: it found nothing on them")
    return notes

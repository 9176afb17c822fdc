"""``evaluate``: the same images, folds and rules for every method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mammocad._support import _validate
from mammocad._support.errors import InputError, format_names
from mammocad._support.parallel import ordered_map
from mammocad.datasets import Case
from mammocad.evaluation import _guards
from mammocad.evaluation._entries import Entry, build_entries, describe_entry
from mammocad.evaluation._marks import Marks
from mammocad.evaluation._matching import CaseResult, Matcher
from mammocad.evaluation._metrics import Metrics, list_unknown_sides
from mammocad.evaluation._reading import CaseReader, DatasetLike, Progress, as_dataset
from mammocad.evaluation._results import Evaluation
from mammocad.mammogram import Mammogram
from mammocad.methods import Detector
from mammocad.methods._adapter import CallableAdapter
from mammocad.methods._trainable import CaseFeatures, Trainer
from mammocad.scoring import Bootstrap, HitRule, Split
from mammocad.scoring._splits import SplitLike, as_split, is_split_name

EntryType = TypeVar("EntryType")

_SIDES: dict[str | None, str] = {"L": "left", "R": "right"}


def evaluate(
    method: Any,
    dataset: DatasetLike,
    *,
    model: Any = None,
    folds: int | None = None,
    split: SplitLike | None = None,
    unseen: bool = False,
    hit: str = "centre",
    threshold: float | None = None,
    options: Any = None,
    seed: int = 0,
    resamples: int = 1000,
    skip_unusable: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Score one method, or a list of them side by side.

    With ``folds`` or ``split``, a trainable method is trained on each fold's other patients. Otherwise a
    model is scored as it is, and patients that it was trained on are rejected.

    Args:
        method: Anything that ``detect`` takes, or the path of a CSV file of marks; or a list of those.
        dataset: A path for ``datasets.load``, or a sequence of cases.
        model: A Model or its file, or a list of them, or ``"shipped"``: score these rather than training.
        folds: Cross-validate in this many folds of patients.
        split: A split file, whose ``train`` patients are never scored; or ``"test"`` (also ``"official"``) or
            ``"validation"``, to score those patients of the data set's split column.
        unseen: Leave out the patients that a model was trained on, rather than rejecting them.
        hit: ``"centre"`` or ``"iou:T"``.
        threshold: The operating point, in place of each model's threshold.
        options: As in ``detect``. Each goes to the methods that have it.
        seed: For the folds, the training and the bootstrap.
        resamples: The size of the bootstrap.
        skip_unusable: As in ``train``.
        threads: As in ``train``. A custom function or plain object defaults to one thread.
        scheduler: As in ``train``.
        progress: As in ``train``.

    Returns:
        The metrics with their intervals, and the result of each image.

    Raises:
        InputError: An argument is invalid, an image is unusable, or a model was trained on a scored patient.
    """
    rule = HitRule.parse(hit)
    seed = _validate.integer(seed, "seed", 0)
    resamples = _validate.integer(resamples, "resamples", 1, 100_000)
    threshold = None if threshold is None else _validate.number(threshold, "threshold")
    if folds is not None and (split is not None or model is not None):
        raise InputError("folds are drawn and trained afresh, so they go with neither a split nor a model")

    dataset = as_dataset(dataset)
    all_test = Split({case.patient: "test" for case in dataset})
    assignment = all_test if split is None else as_split(split, dataset)
    can_train = folds is not None or len(set(assignment.fold_of.values())) > 1
    entries = build_entries(method, model, options, dataset, can_train)
    detectors, trainers = _filter_by_type(entries, Detector), _filter_by_type(entries, Trainer)
    if threads is None and any(isinstance(each.method, CallableAdapter) for each in detectors.values()):
        threads = 1

    notes = _guards.list_hidden_overlaps(detectors, dataset)
    if folds is not None:
        notes += [f"{label} is scored as it is, not trained in the folds" for label in detectors]
    split_name = str(split).replace("official", "test") if is_split_name(split) else None
    notes += _guards.list_split_gaps(assignment, dataset, split_name)
    reader = CaseReader(skip_unusable, threads, scheduler, progress)
    needed = {patient for patient, fold in assignment.fold_of.items() if trainers or fold != "train"}
    cases = reader.select_usable([case for case in dataset if case.patient in needed])
    if folds is not None:
        assignment = Split.into_folds(cases, folds, seed)
    tested = [case for case in cases if assignment.fold_of[case.patient] != "train"]
    tested, dropped = _guards.select_unseen(tested, detectors, drop=unseen)
    notes += dropped
    used = {case.patient for case in (cases if trainers and folds else tested)}
    used |= {patient for patient, fold in assignment.fold_of.items() if fold == "train"}

    by_method: dict[str, dict[str, CaseResult]] = {label: {} for label in entries}
    to_read = cases if trainers else tested
    for label, result in _predict_cases(
        entries, to_read, tested, assignment, reader, Matcher(rule, threshold), seed
    ):
        by_method[label][result.case.name] = result
    if not (tested := [case for case in tested if case.name not in reader.left_out]):
        raise InputError(
            f"no image is left to score. {format_names(list(reader.left_out.values()), '; ', 3)}"
        )
    results = {label: [by_case[case.name] for case in tested] for label, by_case in by_method.items()}
    notes += [
        note
        for label in entries
        for note in _guards.list_coverage_gaps(label, entries[label], results[label])
    ]
    if unsided := list_unknown_sides([result.case for result in next(iter(results.values()))]):
        notes.append(
            f"no metrics by breast, as the side of {len(unsided)} images is unknown; add a side column"
        )

    bootstrap = Bootstrap([case.patient for case in tested], resamples, seed)
    inputs = [each.path for each in _filter_by_type(entries, Marks).values()]
    return Evaluation(
        dataset=dataset.name,
        settings={"hit": str(rule), "threshold": threshold, "seed": seed, "resamples": resamples},
        methods={label: describe_entry(entry) for label, entry in entries.items()},
        folds={case.name: assignment.fold_of[case.patient] for case in dataset if case.patient in used},
        case_results=results,
        figures={label: Metrics(each, bootstrap) for label, each in results.items()},
        notes=[*notes, *dataset.notes],
        left_out=reader.left_out,
        inputs=inputs if split is None or split_name or isinstance(split, Split) else [*inputs, Path(split)],
    )


def _filter_by_type(entries: Mapping[str, Entry], requested: type[EntryType]) -> dict[str, EntryType]:
    return {label: entry for label, entry in entries.items() if isinstance(entry, requested)}


def _predict_cases(
    entries: Mapping[str, Entry],
    cases: Sequence[Case],
    tested: Sequence[Case],
    assignment: Split,
    reader: CaseReader,
    matcher: Matcher,
    seed: int,
) -> Iterator[tuple[str, CaseResult]]:
    """Yield each entry's label and result for each tested case: of fixed models first, then by fold."""
    trainers, names = _filter_by_type(entries, Trainer), frozenset(case.name for case in tested)
    function = partial(_analyse_cases, _filter_by_type(entries, Detector), trainers, matcher, names)
    measured: dict[Case, Mapping[str, CaseFeatures]] = {}
    for listed, analysis in reader.map_images(
        function, cases, fit_count=len(trainers) * len(list(assignment.rounds(cases)))
    ):
        side, view = listed.side or _SIDES.get(analysis.laterality), listed.view or analysis.view
        case = listed if (side, view) == (listed.side, listed.view) else replace(listed, side=side, view=view)
        measured[case] = analysis.measured
        yield from ((label, replace(result, case=case)) for label, result in analysis.results.items())
        for label, marks in _filter_by_type(entries, Marks).items():
            if case.name in names:
                report = marks.make_report(case, analysis.shape, analysis.spacing_mm)
                yield label, matcher.match_findings(case, report)

    for label, trainer in trainers.items():
        for fold, train, test in assignment.rounds(list(measured)):
            model = trainer.fit(
                [(case, measured[case][label]) for case in train], f"all but fold {fold}", seed
            )
            if copies := [case.name for case in test if model.training.includes(case)]:
                raise InputError(f"the same image is listed under two patients; see {format_names(copies)}")
            pairs = [(case, measured[case][label]) for case in test if case.name in names]
            predict = partial(matcher.predict_from_features, Detector(trainer.method, model, trainer.options))
            yield from ((label, result) for result in ordered_map(predict, pairs, threads=reader.threads))
            reader.advance()


@dataclass(frozen=True)
class _Analysis:
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    laterality: str | None
    view: str | None
    results: Mapping[str, CaseResult]
    measured: Mapping[str, CaseFeatures]


def _analyse_cases(
    detectors: Mapping[str, Detector],
    trainers: Mapping[str, Trainer],
    matcher: Matcher,
    tested: frozenset[str],
    case: Case,
    image: Mammogram,
) -> _Analysis:
    """Run every step that needs the pixels of ``image``, for all methods."""
    return _Analysis(
        image.shape,
        image.spacing_mm,
        image.laterality,
        image.view,
        {
            label: matcher.predict_case(each, case, image)
            for label, each in detectors.items()
            if case.name in tested
        },
        {label: each.extract_case(case, image) for label, each in trainers.items()},
    )

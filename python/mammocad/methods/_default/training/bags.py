"""Trains the patch network on real clusters, whose boxes do not say which spots are calcifications."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from mammocad._image_check import check_image
from mammocad._support._patches import Layer, convolve_patches
from mammocad.datasets import Case
from mammocad.mammogram import Mammogram
from mammocad.methods._default import microcalcifications as spots
from mammocad.methods._default.training.artefacts import add_artefacts
from mammocad.methods._default.training.cases import orient_case
from mammocad.methods._steps.tables import select_top
from mammocad.methods._steps.view import MAX_CALCIFICATION_SPACING_MM
from mammocad.scoring._hits import within

STEP_COUNT = 5000

_MAX_CANDIDATE_COUNT = 320  # per image
_BAG_COUNT = 10  # per step, half of them with a cluster
_EVEN_EVIDENCE = 16
_ANCHOR_WEIGHT = 0.003


@dataclass(frozen=True, eq=False)
class Bag:
    """The candidates of one image.

    Attributes:
        logits: Those of the starting network, less the ``penalties``.
        is_in_lesion: ``(lesions, candidates)``, for the lesions of the kind calcifications.
        is_negative: Whether a candidate is known to lie in no lesion.
    """

    patches: np.ndarray
    positions_mm: np.ndarray
    penalties: np.ndarray
    logits: np.ndarray
    is_in_lesion: np.ndarray
    is_negative: np.ndarray


def collect_bag(case: Case, layers: Sequence[Layer]) -> Bag | None:
    """Return the image's most plausible candidates, or ``None`` for too few, or for coarse pixels."""
    case, normalised = orient_case(case, case.read())
    spacing_mm, parts = normalised.image.spacing_mm, []
    if max(spacing_mm) > MAX_CALCIFICATION_SPACING_MM:
        return None
    for positions, patches, penalties in spots.extract_candidates(normalised.image, normalised.anatomy):
        logits = convolve_patches(patches, layers).ravel() - penalties
        parts.append(
            [column[logits > spots.MIN_PLAUSIBLE_LOGIT] for column in (patches, positions, penalties, logits)]
        )
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    patches, positions, penalties, logits = (
        column[select_top(columns[-1], _MAX_CANDIDATE_COUNT)] for column in columns
    )
    if len(logits) < spots.EVIDENCE_COUNT:
        return None
    is_inside = np.reshape(
        [within(lesion, positions[:, 0], positions[:, 1], spacing_mm) for lesion in case.lesions],
        (-1, len(logits)),
    ).astype(bool)
    is_in_lesion = is_inside[[lesion.kind == "calcifications" for lesion in case.lesions]]
    is_negative = (is_inside.sum(0) == 0) & (not case.unlocated and not normalised.anatomy.cropped)
    return Bag(
        patches.astype(np.float16),
        positions * spacing_mm,
        penalties,
        logits,
        is_in_lesion[is_in_lesion.any(1)],
        is_negative,
    )


def make_artefact_cases(cases: Sequence[Case], count: int) -> list[Case]:
    """Return up to ``count`` of the normal cases, with text, clips and markers drawn in."""

    def read_altered(case: Case, seed: int) -> Mammogram:
        return add_artefacts(check_image(case.read()).image, seed)

    normals = [case for case in cases if case.normal]
    chosen = normals[:: max(len(normals) // count, 1)][:count]
    return [replace(case, reader=partial(read_altered, case, seed)) for seed, case in enumerate(chosen)]


def fit_bags(
    layers: Sequence[Layer],
    bags: Sequence[Bag],
    step_count: int,
    seed: int,
    learning_rate: float,
) -> list[Layer]:
    """Raise the evidence of the best cluster in each box, and lower that of the best one outside them.

    The logits are also pulled towards their starting values, which hold what simulation taught.
    """
    rng = np.random.default_rng(seed)
    parameters = [torch.tensor(array, requires_grad=True) for layer in layers for array in layer[:2]]
    optimizer = torch.optim.Adam(parameters)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, step_count + 2, pct_start=0.1)
    positives = [bag for bag in bags if len(bag.is_in_lesion)]
    negatives = [bag for bag in bags if bag.is_negative.any()]

    def get_layers() -> list[Layer]:
        arrays = [parameter.detach().numpy() for parameter in parameters]
        return list(map(Layer, arrays[::2], arrays[1::2], spots.STRIDES))

    for _ in range(step_count if positives and negatives else 0):
        loss = torch.zeros(())
        for index in range(_BAG_COUNT):
            pool = positives if index % 2 else negatives
            bag = pool[rng.integers(len(pool))]
            patches = np.rot90(bag.patches, int(rng.integers(4)), (1, 2))[:, :: rng.choice([-1, 1])].astype(
                np.float32
            )
            members, signs = _select_clusters(
                bag, convolve_patches(patches, get_layers()).ravel() - bag.penalties, bool(index % 2)
            )
            selection = np.concatenate([members.clip(0).ravel(), rng.integers(len(patches), size=16)])
            logits = (
                _apply_layers(torch.from_numpy(patches[selection]), parameters)
                - torch.from_numpy(bag.penalties[selection]).float()
            )
            weights = _soften_weights(logits[: members.size]).view(members.shape) * torch.from_numpy(
                members >= 0
            )
            margins = 3 * ((weights.sum(1) + 1) / (_EVEN_EVIDENCE + 1)).log() * torch.from_numpy(signs)
            # The loss is bounded, because some clusters are invisible and some are missing from the labels.
            loss = loss - (0.05 + 0.95 * margins.sigmoid()).log().sum()
            loss = loss + _ANCHOR_WEIGHT * functional.mse_loss(
                logits[members.size :], torch.from_numpy(bag.logits[selection[members.size :]]).float()
            )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
    return get_layers()


def _select_clusters(bag: Bag, logits: np.ndarray, with_positives: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the candidates of the best cluster in each region, padded with -1, and the regions' signs."""
    order = select_top(logits, 128)
    rows, cols = bag.positions_mm[order].T
    squared_mm = (rows[:, None] - rows) ** 2 + (cols[:, None] - cols) ** 2
    is_member = (squared_mm < spots.CLUSTER_RADIUS_MM**2) & ~np.tril(
        squared_mm < spots.MIN_DISTANCE_MM**2, -1
    ).any(1)
    is_member &= is_member.cumsum(1) <= spots.EVIDENCE_COUNT
    evidence = is_member @ _soften_weights(torch.from_numpy(logits[order])).numpy()
    # A disk that reaches into a lesion is no false positive.
    is_negative = ~(is_member & ~bag.is_negative[order]).any(1) & bag.is_negative[order]
    regions = [
        (is_negative, -1),
        *((is_inside[order], 1) for is_inside in bag.is_in_lesion if with_positives),
    ]
    regions = [region for region in regions if region[0].any()]
    members = np.full((len(regions), spots.EVIDENCE_COUNT), -1)
    for row, (is_inside, _) in zip(members, regions, strict=True):
        best = order[is_member[np.where(is_inside, evidence, -1).argmax()]]
        row[: len(best)] = best
    return members, np.array([sign for _, sign in regions], np.float32)


def _soften_weights(logits: torch.Tensor) -> torch.Tensor:
    """A smooth version of the clipping in ``compute_weights``."""
    span = spots.MAX_LOGIT - spots.MIN_LOGIT
    return span * torch.sigmoid((logits - spots.MIN_LOGIT - span / 2) / 1.2)


def _apply_layers(patches: torch.Tensor, parameters: Sequence[torch.Tensor]) -> torch.Tensor:
    x = patches[:, None]
    for index, stride in enumerate(spots.STRIDES):
        x = functional.conv2d(x.relu() if index else x, *parameters[2 * index : 2 * index + 2], stride)
    return x.ravel()

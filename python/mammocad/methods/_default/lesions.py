"""Turns a scan into findings, and rates a lesion whose box is provided."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mammocad.findings import Box, Finding, Kind
from mammocad.methods._default import microcalcifications, outlines, scans
from mammocad.methods._default.calibration import compute_probability
from mammocad.methods._default.maps import (
    CALCIFICATIONS,
    CELL_MM,
    LOGIT,
    MALIGNANCY,
    MASS,
    average_over_lesion,
    find_candidates,
)
from mammocad.methods._default.microcalcifications import Spots
from mammocad.methods._default.scans import Scan
from mammocad.methods._default.tissue import extract_tissue
from mammocad.methods._protocol import Features
from mammocad.methods._steps.view import NormalisedImage
from mammocad.model import Model

_CONTEXT_WEIGHT = 0.4  # of the context network's logit, against the log of a cluster's evidence
_SURROUNDINGS_MM = 40  # on each side of a provided box
_MIN_SIDE_MM = 10


def find_lesions(scan: Scan, model: Model, thresholds: Mapping[Kind, float]) -> list[Finding]:
    """Return a finding for each candidate. A mass that scores below its threshold is not outlined."""
    findings, maps = [], scan.maps[MASS]
    for candidate in find_candidates(maps, scan.large_maps, scan.is_searched):
        centre, size_mm = scan.tissue.clip_to_pixels(candidate.centre), candidate.size_mm
        row, col = scan.tissue.to_image(centre).tolist()
        score = compute_probability(model, "mass.score", candidate.logit)
        malignancy = _rate_lesion(scan.maps, None, "mass", centre, size_mm, model)
        finding = Finding(
            "mass", row, col, size_mm / 2, score, malignancy, features={"detection_logit": candidate.logit}
        )
        if score >= thresholds.get("mass", 0):
            outline = outlines.trace_mass(scan.planes, centre, size_mm)
            radius_mm = float(np.sqrt(((outline - centre) ** 2).sum(1).mean()))
            finding = replace(
                finding,
                radius_mm=radius_mm,
                outline=scan.tissue.to_image(scan.tissue.clip_to_pixels(outline)),
            )
        findings.append(finding)
    if scan.spots is not None:
        spots = locate_spots(scan)
        for cluster in _find_clusters(scan.maps, spots, model):
            centre = np.array([cluster.row, cluster.col])
            row, col = scan.tissue.to_image(centre).tolist()
            malignancy = _rate_lesion(
                scan.maps, spots, "calcifications", centre, 2 * cluster.radius_mm, model
            )
            positions = _select_visible(cluster, spots)
            outline = outlines.trace_cluster(positions)
            findings.append(
                replace(
                    cluster,
                    row=row,
                    col=col,
                    radius_mm=float(np.linalg.norm(outline - centre, axis=1).max()),
                    malignancy=malignancy,
                    outline=scan.tissue.to_image(outline),
                    specks=scan.tissue.to_image(positions),
                    features={**cluster.features, "specks": len(positions)},
                )
            )
    return findings


def locate_spots(scan: Scan) -> Spots:
    """Return a scan's spots in the tissue's millimetres."""
    positions, logits = scan.spots or Spots(np.empty((0, 2)), np.empty(0))
    return Spots(scan.tissue.from_image(positions), logits)


def compute_malignancy_evidence(
    maps: np.ndarray, spots: Spots | None, kind: Kind, centre: np.ndarray, sides_mm: np.ndarray | float
) -> list[float]:
    """Return the context network's logit and, for calcifications, the log of their total weight."""
    evidence = [
        average_over_lesion(maps[MASS if kind == "mass" else CALCIFICATIONS][MALIGNANCY], centre, sides_mm)
    ]
    if kind == "calcifications" and spots is not None:
        is_inside = _is_in_box(spots.positions, centre, sides_mm)
        weights = microcalcifications.compute_weights(spots.positions[is_inside], spots.logits[is_inside])
        evidence.append(float(np.log1p(weights.sum())))
    return evidence


def extract_surroundings(normalised: NormalisedImage, box: Box, with_calcifications: bool) -> Features:
    """Return the networks' inputs around a box. An entry named after a kind allows rating as that kind."""
    tissue = extract_tissue(normalised.image, normalised.anatomy, box)
    centre, sides = tissue.locate_box(box)
    first = ((centre - sides / 2 - _SURROUNDINGS_MM) / CELL_MM).clip(0).astype(int)
    last = np.ceil((centre + sides / 2 + _SURROUNDINGS_MM) / CELL_MM).astype(int)
    planes = scans.build_planes(tissue)[:, *map(slice, first * scans.CELL_SIDE, last * scans.CELL_SIDE)]
    features = {
        "planes": planes.copy(),
        "centre": centre - first * CELL_MM,
        "sides": sides,
        "mass": np.empty(0),
    }
    if with_calcifications:
        parts = []
        for positions, patches, penalties in microcalcifications.extract_candidates(
            normalised.image, normalised.anatomy
        ):
            positions = tissue.from_image(positions)
            is_inside = _is_in_box(positions, centre, sides)
            parts.append((positions[is_inside] - first * CELL_MM, patches[is_inside], penalties[is_inside]))
        names = "positions", "calcifications", "penalties"
        features |= dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))
    return features


def rate_surroundings(features: Features, model: Model) -> float:
    """Return the malignancy of the allowed kind that is most evident in the box."""
    maps, centre, sides = (
        scans.run_context_network(features["planes"], model),
        features["centre"],
        features["sides"],
    )
    kind: Kind = "mass"
    spots = None
    if "calcifications" in features:
        logits = microcalcifications.score_patches(features["calcifications"], features["penalties"], model)
        spots = Spots(features["positions"], logits)
        cluster_score = max((cluster.score for cluster in _find_clusters(maps, spots, model)), default=0)
        mass_score = compute_probability(
            model, "mass.score", average_over_lesion(maps[MASS][LOGIT], centre, sides)
        )
        if "mass" not in features or cluster_score > mass_score:
            kind = "calcifications"
    return _rate_lesion(maps, spots, kind, centre, sides, model)


def _find_clusters(maps: np.ndarray, spots: Spots, model: Model) -> list[Finding]:
    """Return scored clusters, with positions in millimetres."""
    clusters = microcalcifications.group_clusters(spots)
    lesions = zip(clusters.centres, 2 * clusters.radius_mm, strict=True)
    context = np.array([average_over_lesion(maps[CALCIFICATIONS][LOGIT], *lesion) for lesion in lesions])
    logits = np.log1p(clusters.evidence) + _CONTEXT_WEIGHT * context
    scores = np.array([compute_probability(model, "calcifications.score", logit) for logit in logits])
    return clusters.findings(scores, {"detection_logit": logits})


def _select_visible(cluster: Finding, spots: Spots) -> np.ndarray:
    """Faint spots add to a cluster's evidence, but are mostly noise, so they do not set its extent."""
    assert cluster.specks is not None
    is_visible = (cluster.specks[:, None] == spots.positions[spots.logits > 0]).all(2).any(1)
    return cluster.specks[is_visible] if is_visible.sum() >= 3 else cluster.specks


def _rate_lesion(
    maps: np.ndarray,
    spots: Spots | None,
    kind: Kind,
    centre: np.ndarray,
    sides_mm: np.ndarray | float,
    model: Model,
) -> float:
    return compute_probability(
        model, f"{kind}.malignancy", *compute_malignancy_evidence(maps, spots, kind, centre, sides_mm)
    )


def _is_in_box(positions: np.ndarray, centre: np.ndarray, sides_mm: np.ndarray | float) -> np.ndarray:
    return (np.abs(positions - centre) <= np.maximum(sides_mm, _MIN_SIDE_MM) / 2).all(1)

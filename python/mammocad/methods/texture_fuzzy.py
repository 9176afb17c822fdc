"""``texture-fuzzy``: a fuzzy classifier of small tiles into four tissues.

crop → median filter → muscle removed → texture of tiles → fuzzy rules → tissue map → (added) findings, scored
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from mammocad import filters, fuzzy, masks, morphology, regions, texture
from mammocad._support import _validate
from mammocad.findings import Finding, Kind
from mammocad.mammogram import Mammogram
from mammocad.methods._protocol import Detection, Example, Features, Stages
from mammocad.methods._steps import explain, learning, masses
from mammocad.methods._steps.grid import Grid, disk
from mammocad.methods._steps.grouping import Clusters
from mammocad.methods._steps.learning import TRAINING_ONLY
from mammocad.methods._steps.tables import Table, select_top
from mammocad.methods._steps.view import (
    MAX_CALCIFICATION_SPACING_MM,
    MAX_MASS_SPACING_MM,
    WORKING_SPACING_MM,
    NormalisedImage,
    downsample_mask,
    grey_levels,
)
from mammocad.methods._trainable import TrainableMethod
from mammocad.model import Model
from mammocad.scoring import within

__all__ = ["TextureFuzzyOptions", "rules"]

TISSUES = ("fat", "dense", "mass", "calcifications")
STATISTICS = texture.STATISTICS
ALL_FEATURES = (*STATISTICS, *texture.HARALICK)
PAPER_FEATURES = (
    "mean",
    "median",
    "std",
    "joint_entropy",
    "correlation",
    "angular_second_moment",
    "contrast",
)

_MUSCLE_TOLERANCE, _MUSCLE_MARGIN_MM = 40, 4.0
_COLOURS = np.array([(0, 0, 0), (70, 70, 110), (170, 170, 170), (255, 64, 32), (255, 230, 0)], np.uint8)


@dataclass(frozen=True)
class TextureFuzzyOptions:
    """The paper's parameters, and defaults for those that it omits.

    Attributes:
        muscle: Remove the muscle by region growing, or as ``anatomy.segment`` finds it.
        tile_mm: The side of a tile.
        glcm_levels: The size of the co-occurrence matrices.
        features: Any of ``ALL_FEATURES``, or ``"all"``.
        select: If given, keep only this many of the features: those that a decision tree relies on most.
        samples: The maximum number of training tiles, shared equally between the tissues.
        rules: The maximum leaf count of the tree; each becomes a rule.
        softness: The σ of a membership function's Gaussian side, in standard deviations of its feature.
        defuzzify: A tile's tissue is its strongest output, or the one nearest the centroid of all outputs.
    """

    muscle: Literal["growing", "anatomy"] = "growing"
    tile_mm: float = field(default=1.6, metadata=TRAINING_ONLY)
    glcm_levels: int = field(default=64, metadata=TRAINING_ONLY)
    features: tuple[str, ...] = field(default=PAPER_FEATURES, metadata=TRAINING_ONLY)
    select: int | None = field(default=None, metadata=TRAINING_ONLY)
    samples: int = field(default=18_000, metadata=TRAINING_ONLY)
    rules: int = field(default=120, metadata=TRAINING_ONLY)
    softness: float = field(default=0.1, metadata=TRAINING_ONLY)
    defuzzify: Literal["strongest", "centroid"] = "strongest"

    def __post_init__(self) -> None:
        _validate.number(self.tile_mm, "tile_mm", 0.8, 4.8)
        _validate.integer(self.glcm_levels, "glcm_levels", 2, 256)
        learning.check_features(self.names, ALL_FEATURES)
        if self.select is not None:
            _validate.integer(self.select, "select", 1, len(self.names))
        _validate.integer(self.samples, "samples", 100)
        _validate.integer(self.rules, "rules", 2, 2000)
        _validate.number(self.softness, "softness", high=10, above=0)

    @property
    def names(self) -> tuple[str, ...]:
        return ALL_FEATURES if tuple(self.features) == ("all",) else self.features


class TextureFuzzy(TrainableMethod[TextureFuzzyOptions]):
    """Maps the tissues, and finds masses as regions and calcifications as clusters of their tiles."""

    name = "texture-fuzzy"
    options_type = TextureFuzzyOptions
    requires_mammogram = True
    coarsest_mm = {"calcifications": MAX_CALCIFICATION_SPACING_MM, "mass": MAX_MASS_SPACING_MM}  # noqa: RUF012
    malignancy_kinds = ()

    def extract(
        self, image: Mammogram, options: TextureFuzzyOptions, stages: Stages | None = None
    ) -> Features:
        tile = round(options.tile_mm / WORKING_SPACING_MM)
        view = NormalisedImage(image).view(WORKING_SPACING_MM, multiple=tile)
        filtered = filters.median(grey_levels(view.intensity), 3)
        table, grid = measure_tiles(filtered, tile, options), view.grid.coarsen(tile)
        muscle = masks.threshold(view.muscle, table["mean"].shape, 0)
        if options.muscle == "growing":
            muscle = grow_muscle(table["mean"], muscle, grid)
        tissue = downsample_mask(view.breast, tile) & ~morphology.dilate(muscle, disk(1))
        if stages is not None:
            explain.add_stages(stages, view.grid, {"Cropped, median filter": filtered})
            explain.add_stages(stages, grid, {"Muscle removed": table["mean"] * tissue})
            explain.add_stages(
                stages, grid, {f"Tiles: {name}": table[name] * tissue for name in options.names}
            )
        return {
            "grid": np.array(grid),
            "tissue": tissue,
            "intensity": table["mean"].astype(np.float16),
            "tiles": np.array([table[name][tissue] for name in options.names], np.float16).T,
            "roughness": table["std"][tissue].astype(np.float16),
            "dense": view.dense[tile // 2 :: tile, tile // 2 :: tile][tissue],
        }

    def predict(
        self, features: Features, model: Model, options: TextureFuzzyOptions, stages: Stages | None = None
    ) -> Detection:
        tissue_map = TissueMap(features, model, options)
        if stages is not None:
            renderings = {f"Strength of {name}": strength for name, strength in tissue_map.strengths.items()}
            explain.add_stages(
                stages,
                tissue_map.grid,
                renderings | {"Tissues: mass red, calcifications yellow": _COLOURS[tissue_map.tissues + 1]},
            )
        findings: list[Finding] = []
        if "mass" in tissue_map.strengths:
            located, table = tissue_map.find_masses()
            findings += masses.build_findings(located, learning.score_candidates("mass", model, table), table)
        if "calcifications" in tissue_map.strengths:
            clusters, table = tissue_map.find_clusters()
            findings += clusters.findings(learning.score_candidates("calcifications", model, table), table)
        return Detection(findings)

    def fit(self, examples: Sequence[Example], options: TextureFuzzyOptions, seed: int) -> Model:
        by_kind = learning.select_usable(self, examples)
        model = learn_rules(*sample_training_tiles(by_kind, options, seed), options, seed)
        arrays = dict(model.arrays)
        for kind, subset in by_kind.items():
            learning.require_hits(kind in rules(model).outputs, kind)
            maps = (TissueMap(e.features, model, options) for e in subset)
            if kind == "mass":
                candidates = [
                    (located["centres"], table) for located, table in map(TissueMap.find_masses, maps)
                ]
            else:
                candidates = [
                    (clusters.centres, table) for clusters, table in map(TissueMap.find_clusters, maps)
                ]
            arrays |= learning.fit_scorer(kind, subset, candidates)
        return learning.fit_thresholds(self, replace(model, arrays=arrays), by_kind, options)


class TissueMap:
    """Mamdani inference on an image's tiles.

    Attributes:
        strengths: A map of each output's strength.
        tissues: Each tile's index in ``TISSUES``, or -1.
    """

    def __init__(self, features: Features, model: Model, options: TextureFuzzyOptions) -> None:
        self.features, self.grid, tissue = features, Grid(*features["grid"]), features["tissue"]
        base = rules(model)
        maps = np.zeros((len(base.outputs), *tissue.shape), np.float32)
        self.strengths = dict(zip(base.outputs, maps, strict=True))
        self.tissues = np.full(tissue.shape, -1)
        if not tissue.any():
            return
        tiles = features["tiles"][:, [options.names.index(name) for name in base.features]].astype(np.float32)
        strengths = base.strengths(tiles)
        for each, values in zip(maps, strengths.T, strict=True):
            each[tissue] = values
        if options.defuzzify == "strongest":
            outputs = strengths.argmax(axis=1)
        else:
            outputs = np.rint(np.nan_to_num(base.centroid(tiles))).astype(int)
        self.tissues[tissue] = np.array([TISSUES.index(name) for name in base.outputs])[outputs]

    def find_masses(self) -> tuple[Features, Table]:
        """The regions where most tiles are mass, and the measurements that score them."""
        mostly = filters.median((self.tissues == TISSUES.index("mass")).view(np.uint8), 3) > 0
        labels = masses.clean_regions(mostly, self.grid)
        table = masses.measure_appearance(
            labels, self.features["intensity"].astype(np.float32), self.features["tissue"], self.grid
        )
        table["strength"] = regions.measure(labels, self.strengths["mass"], measures=["mean"])["mean"]
        return masses.locate_regions(labels, self.grid), table

    def find_clusters(self) -> tuple[Clusters, Table]:
        """The clusters of calcification tiles, and the measurements that score them."""
        chosen = self.tissues == TISSUES.index("calcifications")
        strength = self.strengths["calcifications"][chosen]
        roughness = self.features["roughness"].astype(np.float32) + 0.5
        roughness = roughness[chosen[self.features["tissue"]]] / (roughness.sum() / max(len(roughness), 1))
        clusters = Clusters(
            self.grid.to_file(np.array(chosen.nonzero()).T), strength, self.grid.file_spacing_mm
        )
        return clusters, {
            "evidence": clusters.evidence,
            "log_tiles": np.log(clusters.sizes),
            "strength": clusters.mean(strength),
            "log_relative_roughness": clusters.mean(np.log(roughness)),
        }


@lru_cache(maxsize=4)
def rules(model: Model) -> fuzzy.RuleBase:
    """Return the rule base of a ``texture-fuzzy`` model. It prints as one sentence per rule."""
    return fuzzy.RuleBase.from_arrays(model.arrays)


def grow_muscle(intensity: np.ndarray, muscle: np.ndarray, grid: Grid) -> np.ndarray:
    """The region grown from the middle of the muscle.

    It stops a little beyond the muscle that ``anatomy`` finds, or it would leak into dense tissue.
    """
    rows, cols = muscle.nonzero()
    if not (count := len(rows)):
        return muscle
    middle = ((rows - rows.sum() / count) ** 2 + (cols - cols.sum() / count) ** 2).argmin()
    allowed = morphology.dilate(muscle, grid.disk(_MUSCLE_MARGIN_MM))
    return regions.fill_holes(
        regions.grow(np.where(allowed, intensity, -1e9), (rows[middle], cols[middle]), _MUSCLE_TOLERANCE)
    )


def measure_tiles(intensity: np.ndarray, tile: int, options: TextureFuzzyOptions) -> Table:
    """A map of the mean, the deviation and each feature asked for; a GLCM's are means of four directions."""
    statistics = [name for name in STATISTICS if name in ("mean", "std", *options.names)]
    table = texture.tile_statistics(intensity, tile, statistics=statistics)
    if names := [name for name in options.names if name not in STATISTICS]:
        table |= texture.tile_features(
            grey_levels(intensity, options.glcm_levels), options.glcm_levels, tile, features=names
        )
    return table


def label_tiles(example: Example, kinds: Sequence[Kind]) -> np.ndarray:
    """The index in ``TISSUES`` that the ground truth gives each tile, or -1 where it is unsure.

    Labels are weak: a mass's tiles are the brighter half within it, a cluster's the roughest quarter.
    The other tiles are fat or dense as ``anatomy`` has them.
    """
    features = example.features
    positions = Grid(*features["grid"]).to_file(np.argwhere(features["tissue"]))
    intensity = features["intensity"][features["tissue"]].astype(np.float32)
    labels = features["dense"].astype(int)
    for lesion in example.case.lesions:
        inside = within(lesion, positions[:, 0], positions[:, 1], example.spacing_mm)
        labels[inside & (labels < TISSUES.index("mass"))] = -1  # an overlapping lesion keeps its tiles
        if lesion.kind in kinds and inside.any():
            values, part = (intensity, 0.5) if lesion.kind == "mass" else (features["roughness"], 0.75)
            labels[inside & (values >= np.quantile(values[inside], part))] = TISSUES.index(lesion.kind)
    return labels


def sample_training_tiles(
    by_kind: Mapping[Kind, Sequence[Example]], options: TextureFuzzyOptions, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Features and labels of at most ``options.samples`` tiles, drawn evenly from the tissues."""
    kinds: dict[int, tuple[Example, list[Kind]]] = {}
    for kind, subset in by_kind.items():
        for example in subset:
            kinds.setdefault(id(example), (example, []))[1].append(kind)
    random, each = np.random.default_rng(seed), options.samples // (2 + len(by_kind))
    tiles = np.concatenate([example.features["tiles"] for example, _ in kinds.values()])
    labels = np.concatenate([label_tiles(*pair) for pair in kinds.values()])
    chosen = np.concatenate(
        [learning.sample_indices(random, labels == label, each) for label in range(len(TISSUES))]
    )
    return tiles[chosen].astype(np.float32), labels[chosen]


def learn_rules(tiles: np.ndarray, labels: np.ndarray, options: TextureFuzzyOptions, seed: int) -> Model:
    """Select features, grow a decision tree, and soften its leaves into rules."""
    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=options.rules,
        min_samples_leaf=5,
        class_weight="balanced",
        random_state=seed % 2**32,
    )
    columns = np.arange(len(options.names))
    if options.select:
        columns = np.sort(select_top(tree.fit(tiles, labels).feature_importances_, options.select))
    tiles = tiles[:, columns]
    base = fuzzy.rules_from_tree(
        tree.fit(tiles, labels),
        tiles,
        features=[options.names[column] for column in columns],
        outputs=[TISSUES[label] for label in tree.classes_],
        softness=options.softness,
    )
    return Model(TextureFuzzy.name, base.to_arrays())

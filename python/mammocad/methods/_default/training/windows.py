"""Cuts randomly warped windows out of the training images."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from mammocad.methods._default.channels import MASK_STRIDE, PIXEL_MM
from mammocad.methods._default.maps import CELL_MM
from mammocad.methods._default.training.artefacts import draw_artefacts
from mammocad.methods._default.training.images import KIND, NO_LESION, TrainingImage

MAX_LESION_COUNT = 10

_EMPTY_ROW = (-999, -999, 1, 1, NO_LESION, 0, 0)


class Targets(NamedTuple):
    """The ground truth of a batch, in the millimetres of each window's source image.

    Attributes:
        positions: ``(n, 2, rows, cols)``: where each output cell lies.
        is_inside: ``(n, 1, rows, cols)``: whether the cell shows any breast.
        linear: ``(n, 2, 2)``: the map from a displacement in the window to one in the source.
        lesions: ``(n, MAX_LESION_COUNT, 7)``, with the columns that ``images`` names.
        negative_weights: ``(n, 3)``, as in ``TrainingImage``.
    """

    positions: torch.Tensor
    is_inside: torch.Tensor
    linear: torch.Tensor
    lesions: torch.Tensor
    negative_weights: torch.Tensor


@dataclass
class Window:
    """The plan of one window: ``anchor`` of the image appears at ``offset`` from the window's centre."""

    image: TrainingImage
    lesions: np.ndarray
    anchor: np.ndarray
    offset: np.ndarray
    linear: np.ndarray
    crop_sides: np.ndarray = field(default_factory=lambda: np.full(2, 1e4))


class _Source(NamedTuple):
    intensity: torch.Tensor
    mask: torch.Tensor
    points: np.ndarray


class WindowSampler:
    """Draws windows from images held on ``device``.

    Each collection's normal images, and its other images, are a group whose weight is the root of its size.
    """

    def __init__(self, images: Sequence[TrainingImage], side: int, seed: int, device: torch.device) -> None:
        self.rng = np.random.default_rng(seed)
        self.side, self.device = side, device
        groups = defaultdict(list)
        for image in images:
            if len(image.lesions) < MAX_LESION_COUNT:
                groups[image.collection, image.is_normal].append(image)
        self._groups = list(groups.values())
        weights = np.sqrt([len(group) for group in self._groups])
        self._cumulative_weights = weights.cumsum() / weights.sum()
        self._sources = {image: self._load_source(image) for group in self._groups for image in group}
        self._artefacts = draw_artefacts(side, PIXEL_MM, self.rng).to(device)

    def choose_image(self) -> TrainingImage:
        group = self._groups[np.searchsorted(self._cumulative_weights, self.rng.random())]
        return group[self.rng.integers(len(group))]

    def plan_window(self, image: TrainingImage, kinds: Sequence[int], lesion_rate: float) -> Window:
        """Choose a warp and an anchor: a lesion of ``kinds`` (row 0), or a point of the breast."""
        rng, source = self.rng, self._sources[image]
        lesions = rng.permutation(image.lesions)
        is_eligible = np.isin(lesions[:, KIND], kinds)
        lesions = np.concatenate([lesions[is_eligible], lesions[~is_eligible]])
        if is_eligible.any() and rng.random() < lesion_rate:
            anchor = lesions[0, :2]
        else:
            anchor = source.points[rng.integers(len(source.points))]
        angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.3 else rng.uniform(-0.5, 0.5)
        scales = np.exp(rng.uniform(-0.25, 0.25) + rng.uniform(-0.08, 0.08, 2)) * rng.choice([-1, 1], 2)
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scales
        extent_mm = self.side * PIXEL_MM
        inwards = np.linalg.solve(linear, anchor - source.points.mean(0)).clip(
            -0.4 * extent_mm, 0.4 * extent_mm
        )
        return Window(image, lesions, anchor, 0.3 * inwards + rng.uniform(-0.22, 0.22, 2) * extent_mm, linear)

    def cut_windows(self, windows: Sequence[Window], max_warp_mm: float) -> tuple[torch.Tensor, ...]:
        """Return the intensity, the mask, and each pixel's position in its image."""
        count = len(windows)
        linear, anchors, offsets, crop_sides, extents = (
            self.to_tensor(values)
            for values in zip(
                *((w.linear, w.anchor, w.offset, w.crop_sides, w.image.extent_mm) for w in windows),
                strict=True,
            )
        )
        knots = torch.linspace(-1, 1, 33, device=self.device) * (self.side - 1) / 2 * PIXEL_MM
        relative = torch.stack(torch.meshgrid(knots, knots, indexing="ij")) - offsets[..., None, None]
        positions = (linear[..., None, None] * relative[:, None]).sum(2) + anchors[..., None, None]
        warp = torch.randn(count, 2, 5, 5, device=self.device) * self.draw_uniform(count, 0, max_warp_mm, 0.6)
        positions = positions + functional.interpolate(warp, 33, mode="bicubic")
        positions = functional.interpolate(positions, self.side, mode="bilinear", align_corners=True)
        mask_positions = functional.avg_pool2d(positions, MASK_STRIDE)
        grids, mask_grids = (
            (values * (2 / extents[..., None, None]) - 1).flip(1).permute(0, 2, 3, 1)
            for values in (positions, mask_positions)
        )
        intensities, masks = [], []
        for window, grid, mask_grid in zip(windows, grids.split(1), mask_grids.split(1), strict=True):
            source, mode = self._sources[window.image], "bicubic" if self.rng.random() < 0.65 else "bilinear"
            intensities.append(functional.grid_sample(source.intensity.float(), grid, mode, "border", False))
            masks.append(functional.grid_sample(source.mask, mask_grid, align_corners=False))
        is_cropped = (mask_positions - anchors[..., None, None]).abs() > crop_sides[..., None, None] / 2
        return torch.cat(intensities), torch.cat(masks) * ~is_cropped.any(1, keepdim=True), positions

    def build_targets(
        self, windows: Sequence[Window], masks: torch.Tensor, positions: torch.Tensor
    ) -> Targets:
        stride = round(CELL_MM / PIXEL_MM)
        lesions = np.tile(np.array(_EMPTY_ROW, float), (len(windows), MAX_LESION_COUNT, 1))
        for table, window in zip(lesions, windows, strict=True):
            table[: len(window.lesions)] = window.lesions
        return Targets(
            functional.avg_pool2d(positions, stride),
            functional.avg_pool2d(masks, stride // MASK_STRIDE) > 0.25,
            self.to_tensor([window.linear for window in windows]),
            self.to_tensor(lesions),
            self.to_tensor([window.image.negative_weights for window in windows]),
        )

    def add_artefacts(self, intensity: torch.Tensor, rate: float) -> torch.Tensor:
        count = len(intensity)
        opacity = self._artefacts[torch.randint(len(self._artefacts), (count,), device=self.device)]
        opacity = opacity * self.draw_uniform(count, 0.5 / 255, 1 / 255, rate)
        return intensity + opacity * (self.draw_uniform(count, 1, 1.5) - intensity).clamp(min=0)

    def draw_uniform(self, count: int, low: float, high: float, rate: float = 1.0) -> torch.Tensor:
        """Return one value for each window: uniform with probability ``rate``, and otherwise 0."""
        values = torch.rand(2, count, 1, 1, 1, device=self.device)
        return (low + (high - low) * values[0]) * (values[1] < rate)

    def to_tensor(self, values: object) -> torch.Tensor:
        tensor = torch.from_numpy(np.array(values, np.float32))
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )

    def _load_source(self, image: TrainingImage) -> _Source:
        intensity = torch.from_numpy(image.intensity).to(self.device)[None, None]
        mask = torch.from_numpy(image.mask).to(self.device)[None, None].float()
        interior = -functional.pad(mask, (6,) * 4)
        interior = -functional.max_pool2d(functional.max_pool2d(interior, (13, 1), 1), (1, 13), 1)
        interior = interior if interior.any() else mask
        scale = np.divide(image.extent_mm, image.mask.shape)
        points = self.rng.permutation(interior[0, 0].nonzero().cpu().numpy())[:256]
        return _Source(intensity, mask, (points + 0.5) * scale)

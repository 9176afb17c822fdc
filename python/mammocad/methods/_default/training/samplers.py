"""The augmented batches of the context network."""

from collections.abc import Sequence

import numpy as np
import torch

from mammocad.methods._default import channels
from mammocad.methods._default.channels import blur_masked, compute_mean
from mammocad.methods._default.training.images import (
    CALCIFICATION_LESION,
    HALF_HEIGHT,
    HALF_WIDTH,
    KIND,
    SOFT_TISSUE_LESION,
    TrainingImage,
)
from mammocad.methods._default.training.operations import TENSOR_OPERATIONS, apply_gaussian, resize
from mammocad.methods._default.training.windows import Targets, Window, WindowSampler

_MAX_TRANSPLANT_MM = 50


class ContextSampler(WindowSampler):
    """Windows of whole mammograms at 0.2 mm, with varied tissue, contrast and sharpness."""

    def __init__(self, images: Sequence[TrainingImage], side: int, seed: int, device: torch.device) -> None:
        super().__init__(images, side, seed, device)
        self._hosts = [image for image in self._sources if image.is_normal]
        self._donors = [image for image in self._sources if len(_select_transplantable(image.lesions))]

    def sample_batch(self, count: int) -> tuple[torch.Tensor, Targets]:
        """Return the network's input and the ground truth for ``count`` augmented windows."""
        rng, kinds = self.rng, (CALCIFICATION_LESION, SOFT_TISSUE_LESION)
        transplant_count = rng.binomial(count, 0.12) if self._hosts and self._donors else 0
        overlay_count = min(count // 5, count - transplant_count) if self._hosts else 0
        windows = [self._plan_donor() for _ in range(transplant_count)]
        windows += [
            self.plan_window(self.choose_image(), kinds, 0.75) for _ in range(count - transplant_count)
        ]
        for window in windows[transplant_count:]:
            if rng.random() < 0.05:
                window.crop_sides = rng.uniform(35, 100, 2)
        intensity, masks, positions = self.cut_windows(windows, 2.5)
        if host_count := transplant_count + overlay_count:
            hosts = [self.plan_window(self._choose_host(), kinds, 0) for _ in range(host_count)]
            for host, window in zip(hosts, windows, strict=False):
                host.offset = window.offset
            host_intensity, host_masks, _ = self.cut_windows(hosts, 2.5)
            moved, overlaid = slice(transplant_count), slice(transplant_count, host_count)
            if transplant_count:
                intensity[moved] = self._transplant(
                    windows[moved], intensity[moved], positions[moved], host_intensity[moved]
                )
                masks[moved] = host_masks[moved]
            if overlay_count:
                texture = _subtract_background(host_intensity[overlaid], host_masks[overlaid], 5.0)
                weights = resize((host_masks[overlaid] * masks[overlaid]) ** 4, texture.shape[-2:])
                intensity[overlaid] += texture * weights * self.draw_uniform(overlay_count, 0.1, 0.5)
        has_calcifications = [(window.lesions[:, KIND] == CALCIFICATION_LESION).any() for window in windows]
        min_sharpening = self.to_tensor(has_calcifications).view(-1, 1, 1, 1) * 0.6 - 1
        intensity = _vary_tone(self, intensity)
        intensity += self.draw_uniform(count, -0.3, 1.2, 0.6) * _subtract_background(intensity, masks, 4.0)
        detail = intensity - apply_gaussian(intensity, 1.0)
        intensity += detail * self.draw_uniform(count, -1, 1.2, 0.6).maximum(min_sharpening)
        intensity += torch.randn_like(intensity) * self.draw_uniform(count, 0, 0.012, 0.5)
        intensity = self.add_artefacts(intensity, 0.2).clamp(-0.2, 1.6)
        planes = channels.build_channels(intensity, masks, TENSOR_OPERATIONS)
        return torch.cat(planes, 1), self.build_targets(windows, masks, positions)

    def _choose_host(self) -> TrainingImage:
        """Normal images are drawn as often as elsewhere, so that no collection implies a normal breast."""
        while not (image := self.choose_image()).is_normal:
            pass
        return image

    def _plan_donor(self) -> Window:
        window = self.plan_window(self._donors[self.rng.integers(len(self._donors))], (), 0)
        window.lesions = _select_transplantable(window.lesions)[:1]
        window.anchor = window.lesions[0, :2]
        return window

    def _transplant(
        self, windows: Sequence[Window], donors: torch.Tensor, positions: torch.Tensor, hosts: torch.Tensor
    ) -> torch.Tensor:
        """Add each donor's lesion, less the level of its surroundings, to a normal breast."""
        lesions = self.to_tensor([window.lesions[0] for window in windows])[..., None, None]
        radii = ((positions - lesions[:, :2]) / (lesions[:, 2:4] + 1)).square().sum(1, keepdim=True).sqrt()
        weights, ring = torch.sigmoid((1.25 - radii) / 0.12), ((radii > 1.1) & (radii < 1.5)).float()
        lesion = (donors - compute_mean(donors, ring)) * self.draw_uniform(len(donors), 0.6, 1.1)
        return hosts + weights * (lesion - 0.5 * (hosts - compute_mean(hosts, ring)))


def _select_transplantable(lesions: np.ndarray) -> np.ndarray:
    is_small = lesions[:, [HALF_HEIGHT, HALF_WIDTH]].max(1) < _MAX_TRANSPLANT_MM / 2
    return lesions[(lesions[:, KIND] == SOFT_TISSUE_LESION) & is_small]


def _vary_tone(sampler: WindowSampler, intensity: torch.Tensor) -> torch.Tensor:
    exponent = sampler.draw_uniform(len(intensity), -0.6, 0.7).exp()
    return ((intensity + 0.2).clamp(min=0.01) / 1.2) ** exponent * 1.2 - 0.2


def _subtract_background(intensity: torch.Tensor, masks: torch.Tensor, sigma: float) -> torch.Tensor:
    background = blur_masked(resize(intensity, masks.shape[-2:]), masks, sigma, TENSOR_OPERATIONS)
    return intensity - resize(background, intensity.shape[-2:])

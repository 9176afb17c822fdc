"""The supervised loss and the distillation loss."""

import torch
from torch.nn.functional import smooth_l1_loss, softplus

from mammocad.methods._default import maps
from mammocad.methods._default.training.images import (
    CALCIFICATION_LESION,
    CLASS_WEIGHT,
    KIND,
    MALIGNANT,
    NO_LESION,
    OTHER_LESION,
    SOFT_TISSUE_LESION,
)
from mammocad.methods._default.training.windows import Targets

_KINDS = ((CALCIFICATION_LESION, maps.CALCIFICATIONS, 0.2), (SOFT_TISSUE_LESION, maps.MASS, 0.5))
"""Each kind's maps, and the weight of high logits throughout a box. Calcification boxes are loose."""


def compute_supervised_loss(output: torch.Tensor, targets: Targets) -> torch.Tensor:
    """A multiple-instance loss for each lesion, a hard-negative loss for each window, and the regressions.

    Intermediate tensors have the axes (window, lesion, row, col).
    """
    columns = targets.lesions.permute(2, 0, 1)[..., None, None]
    kinds, is_malignant, class_weights = columns[KIND], columns[MALIGNANT] > 0, columns[CLASS_WEIGHT]
    half_sides = targets.lesions[:, :, 2:4, None, None]
    displacements = targets.lesions[:, :, :2, None, None] - targets.positions[:, None]
    is_in_box = (displacements.abs() <= half_sides.clamp(min=5) + 2).all(2)
    gaussians = torch.exp(-2 * (displacements / half_sides.clamp(min=4)).square().sum(2)) * targets.is_inside
    is_visible = gaussians.amax((2, 3), keepdim=True) > 0.45
    weights = gaussians**2 / (gaussians**2).sum((2, 3), keepdim=True).clamp(min=1e-6) * is_visible
    log_priors = (gaussians / gaussians.sum((2, 3), keepdim=True).clamp(min=1e-6) + 1e-12).log()

    def compute_heatmap_loss(
        logits: torch.Tensor,
        is_target: torch.Tensor,
        dense_weight: float,
        cell_weights: torch.Tensor,
        index: int,
    ) -> torch.Tensor:
        pooled = (logits[:, None] + log_priors).logsumexp((2, 3), keepdim=True)
        positive = (is_target * is_visible * softplus(-pooled - 0.5)).sum()
        positive = positive + dense_weight * (is_target * weights * softplus(-logits[:, None])).sum()
        hardest = (logits + (cell_weights + 1e-12).log()).amax((1, 2))
        focal = (cell_weights * logits.sigmoid() ** 2 * softplus(logits)).sum((1, 2))
        return (
            positive + (targets.negative_weights[:, index] * (0.8 * softplus(hardest) + 0.15 * focal)).sum()
        )

    a, b, c, d = targets.linear.flatten(1).T[..., None, None, None]
    determinants, (vertical, horizontal) = a * d - b * c, displacements.unbind(2)
    offsets = torch.stack([d * vertical - b * horizontal, a * horizontal - c * vertical], 2)
    offsets = (offsets / determinants[:, None] / maps.OFFSET_UNIT_MM).clamp(-1.5, 1.5)
    log_sizes = (2 * (half_sides.prod(2) / determinants.abs()).sqrt() / maps.SIZE_UNIT_MM).log()
    loss = output.new_zeros(())
    for kind, kind_maps, dense_weight in _KINDS:
        predicted, is_target = output[:, None, kind_maps], kinds == kind
        is_negative = ~(is_in_box & (is_target | (kinds == OTHER_LESION))).any(1)
        # A lesion of one kind often holds an unlisted one of the other.
        cell_weights = is_negative * torch.where(is_in_box.any(1), 0.15, 1.0)
        loss = loss + compute_heatmap_loss(
            predicted[:, 0, maps.LOGIT], is_target, dense_weight, cell_weights, kind
        )
        malignancy = predicted[:, :, maps.MALIGNANCY]
        errors = 0.6 * class_weights * (softplus(malignancy) - malignancy * (0.03 + 0.94 * is_malignant))
        errors = errors + 0.3 * (predicted[:, :, maps.LOG_SIZE] - log_sizes).abs()
        errors = errors + 0.15 * (predicted[:, :, maps.OFFSET] - offsets).abs().sum(2)
        loss = loss + (is_target * weights * errors).sum()
    may_be_cancer = (is_malignant | (class_weights == 0)) & (kinds != NO_LESION)
    cell_weights = (~(is_in_box & may_be_cancer).any(1)).float()
    loss = loss + 0.6 * compute_heatmap_loss(output[:, maps.CANCER], is_malignant, 0.3, cell_weights, 2)
    return loss / len(output)


def compute_distillation_loss(output: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Match the teachers' maps, most closely where their heatmaps or the student's are high."""
    heatmaps = slice(maps.LOGIT, None, maps.MAPS_PER_KIND)
    heat = (expected[:, heatmaps] + 2).sigmoid()
    weights = torch.maximum(heat, (output[:, heatmaps].detach() + 2).sigmoid())
    loss = (weights * smooth_l1_loss(output[:, heatmaps], expected[:, heatmaps], reduction="none")).sum()
    for index, (_, kind_maps, _) in enumerate(_KINDS):
        errors = output[:, kind_maps] - expected[:, kind_maps]
        errors = 2 * errors[:, maps.MALIGNANCY] ** 2 + errors[:, maps.LOG_SIZE :].abs().sum(1)
        loss = loss + 0.3 * (heat[:, index] * errors).sum()
    return 2 * loss / heat.sum().clamp(min=len(output))

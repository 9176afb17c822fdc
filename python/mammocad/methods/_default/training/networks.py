"""The context network: ConvNeXt (Liu et al. 2022) with a feature pyramid."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional

from mammocad.methods._default.maps import CANCER, LOGIT, MAPS_PER_KIND

BACKBONES = {
    "timm/convnext_pico.d1_in1k": ((64, 128, 256, 512), (2, 2, 6, 2)),
    "timm/convnext_tiny.in12k_ft_in1k": ((96, 192, 384, 768), (3, 3, 9, 3)),
}
"""The width and the depth of each stage, by Hugging Face repository."""

_GELU_SCALE = 1.8  # GELU(x) is close to hardswish(kx) / k, which is much faster on a CPU
_PYRAMID_WIDTH = 96


class ChannelNorm(nn.LayerNorm):
    """Normalises each pixel's channels."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _ScaledConvolution(nn.Conv2d):
    """Scales its weights instead of its output, which saves a layer in the exported network."""

    def forward(self, x: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(x, self.weight * scales.view(-1, 1, 1, 1), self.bias * scales)


class ConvNextBlock(nn.Module):
    """A residual block with stochastic depth. Its parameters are named as in the pretrained files."""

    def __init__(self, width: int, drop_rate: float) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = ChannelNorm(width)
        self.fc1, self.fc2 = nn.Conv2d(width, 4 * width, 1), _ScaledConvolution(4 * width, width, 1)
        self.gamma = nn.Parameter(torch.ones(width))
        # A buffer, unlike a number, lets all the blocks of a stage share one compiled graph.
        self.register_buffer("keep_rate", torch.tensor(1 - drop_rate), persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = functional.hardswish(self.fc1(self.norm(self.conv_dw(x))))
        residual = self.fc2(hidden, self.gamma)
        if self.training:
            is_retained = torch.rand(len(x), 1, 1, 1, device=x.device) < self.keep_rate
            residual = residual * (is_retained / self.keep_rate).to(x.dtype)
        return x + residual


class ContextNetwork(nn.Module):
    """A ConvNeXt whose last three stages are merged into maps with a stride of 8.

    A ``zoom`` above 1 enlarges the input first, which trades time for a finer internal stride.
    """

    def __init__(self, backbone: str, zoom: float = 1, drop_rate: float = 0) -> None:
        super().__init__()
        widths, depths = BACKBONES[backbone]
        self.zoom = zoom
        drop_rates = iter(torch.linspace(0, drop_rate, sum(depths)).tolist())
        stages = []
        for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            halving = (
                [ChannelNorm(widths[index - 1]), nn.Conv2d(widths[index - 1], width, 2, 2)] if index else []
            )
            blocks = nn.Sequential(*(ConvNextBlock(width, next(drop_rates)) for _ in range(depth)))
            stages.append(nn.Sequential(OrderedDict(downsample=nn.Sequential(*halving), blocks=blocks)))
        stem = nn.Sequential(nn.Conv2d(3, widths[0], 4, 4), ChannelNorm(widths[0]))
        self.backbone = nn.Sequential(OrderedDict(stem=stem, stages=nn.Sequential(*stages)))
        self.laterals = nn.ModuleList(
            nn.Sequential(ChannelNorm(width), nn.Conv2d(width, _PYRAMID_WIDTH, 1)) for width in widths[1:]
        )
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(_PYRAMID_WIDTH, _PYRAMID_WIDTH, 3, padding=1),
            nn.ReLU(),
            _build_output_layer(_PYRAMID_WIDTH, CANCER + 1),
        )

    def load_pretrained(self, stored: Mapping[str, torch.Tensor]) -> None:
        """Initialise the backbone from timm's ImageNet weights, with every channel seen as a grey image."""
        weights = {name.replace("mlp.", ""): weight.float() for name, weight in stored.items()}
        gains = torch.tensor([0.6, 0.5, 0.3])
        weights["stem.0.weight"] = weights["stem.0.weight"].sum(1, keepdim=True) * gains.view(1, -1, 1, 1)
        for name, weight in weights.items():
            if ".fc1." in name:
                weights[name] = weight * _GELU_SCALE
            elif name.endswith(".fc2.weight"):
                weights[name] = weight / _GELU_SCALE
        own = self.backbone.state_dict()
        self.backbone.load_state_dict({name: weights[name].view(own[name].shape) for name in own})

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shape = [side // 8 for side in x.shape[-2:]]
        if self.zoom != 1:
            x = functional.interpolate(x, scale_factor=self.zoom, mode="bilinear")
        x, levels = self.backbone.stages[0](self.backbone.stem(x)), []
        for stage, lateral in zip(self.backbone.stages[1:], self.laterals, strict=True):
            x = stage(x)
            levels.append(lateral(x))
        merged = levels.pop()
        while levels:
            merged = levels.pop() + functional.interpolate(merged, scale_factor=2.0, mode="bilinear")
        if self.zoom != 1:
            merged = functional.interpolate(merged, shape, mode="area")
        return self.head(merged)


def _build_output_layer(width: int, map_count: int) -> nn.Module:
    layer = nn.Conv2d(width, map_count, 1)
    layer.weight.data *= 0.3
    is_heatmap = [index % MAPS_PER_KIND == LOGIT for index in range(map_count)]
    layer.bias.data = -4.0 * torch.tensor(is_heatmap)
    return layer

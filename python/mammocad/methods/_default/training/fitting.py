"""The training loop of one network, with checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from mammocad.methods._default.training.losses import compute_distillation_loss, compute_supervised_loss
from mammocad.methods._default.training.networks import ConvNextBlock
from mammocad.methods._default.training.samplers import ContextSampler

_CHECKPOINT_SECONDS = 60
_HEAD_LEARNING_RATE = 1e-3

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Schedule:
    """The learning rate follows whichever of ``step_count`` and ``max_seconds`` runs out first.

    In fine-tuning every layer learns at ``learning_rate``.
    """

    step_count: int
    batch_size: int
    learning_rate: float
    max_seconds: float = math.inf
    is_fine_tuning: bool = False


def fit_network(
    network: nn.Module,
    sampler: ContextSampler,
    schedule: Schedule,
    checkpoint_path: Path,
    teachers: Sequence[nn.Module] = (),
) -> nn.Module:
    """Return a moving average of ``network`` over its training, resuming from the checkpoint if it exists."""
    device, is_cuda = sampler.device, sampler.device.type == "cuda"
    network = network.to(device, memory_format=torch.channels_last)
    average = copy.deepcopy(network).eval().requires_grad_(False)
    teachers = [
        copy.deepcopy(teacher).to(device, memory_format=torch.channels_last).eval() for teacher in teachers
    ]
    if is_cuda:
        _configure_cuda([network, *teachers])
    else:  # on a CPU the gradient of the depthwise filters would take two fifths of each step
        for name, parameter in network.named_parameters():
            parameter.requires_grad_("conv_dw" not in name)
    optimizer = _build_optimizer(network, schedule)
    step, seconds = 0, 0.0
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path, device)
        for name, part in (("network", network), ("average", average), ("optimizer", optimizer)):
            part.load_state_dict(state[name])
        step, seconds = state["step"], state["seconds"]
        sampler.rng = np.random.default_rng([step, sampler.rng.integers(1 << 32)])
    torch.manual_seed(sampler.rng.integers(1 << 32))
    current, averaged = (
        [value for value in module.state_dict().values() if value.is_floating_point()]
        for module in (network, average)
    )

    def get_progress() -> float:
        return max(step / schedule.step_count, seconds / schedule.max_seconds)

    network.train()
    saved_seconds = seconds
    while (progress := get_progress()) < 1:
        start = time.monotonic()
        for group in optimizer.param_groups:
            warm_up, decay = progress / 0.05 + 0.01, 0.02 + 0.49 * (1 + math.cos(math.pi * progress))
            group["lr"] = group["peak_lr"] * min(warm_up, decay)
        with torch.no_grad():
            inputs, targets = sampler.sample_batch(schedule.batch_size)
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        with torch.autocast(device.type, torch.bfloat16, enabled=is_cuda):
            output = network(inputs).float()
            with torch.no_grad():
                expected = [teacher(inputs).float() for teacher in teachers]
        loss = compute_supervised_loss(output, targets)
        if teachers:
            loss = 0.3 * loss + compute_distillation_loss(output, torch.stack(expected).mean(0))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimizer.step()
        step += 1
        torch._foreach_lerp_(averaged, current, min(1, 10 / step))
        seconds += (time.monotonic() - start) * (step > 1)  # the first step compiles
        if seconds - saved_seconds > _CHECKPOINT_SECONDS or get_progress() >= 1:
            saved_seconds, partial_path = seconds, checkpoint_path.with_suffix(".partial")
            parts = {"network": network, "average": average, "optimizer": optimizer}
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save(state | {"step": step, "seconds": seconds}, partial_path)
            partial_path.replace(checkpoint_path)
            _logger.info(
                "%s: %.0f%%, step %d, loss %.2f", checkpoint_path.stem, 100 * progress, step, loss.item()
            )
    return average


def _build_optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """A pretrained backbone learns at ``learning_rate``; new layers learn at least as fast."""
    learning_rate = schedule.learning_rate
    groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        groups.setdefault(
            (schedule.is_fine_tuning or name.startswith("backbone"), parameter.ndim > 1), []
        ).append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "weight_decay": 0.05 * decays,
                "peak_lr": learning_rate if is_pretrained else max(learning_rate, _HEAD_LEARNING_RATE),
            }
            for (is_pretrained, decays), parameters in groups.items()
        ],
        fused=True,
    )


def _configure_cuda(networks: Sequence[nn.Module]) -> None:
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    torch._dynamo.config.recompile_limit = 128
    for network in networks:
        for module in network.modules():
            if isinstance(module, ConvNextBlock):
                module.compile(dynamic=False)

"""The order and the settings in which the networks are trained and exported."""

import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

from mammocad import _image_check
from mammocad._inference.export import export
from mammocad._inference.restore import restore
from mammocad._support._patches import Layer
from mammocad._support.errors import InputError
from mammocad._support.parallel import ordered_map
from mammocad.datasets import Case
from mammocad.methods._default.microcalcifications import REAL, SIMULATED, get_layers
from mammocad.methods._default.scans import CONTEXT
from mammocad.methods._default.training import bags, patch_network
from mammocad.methods._default.training.cases import load_images, select_large_enough, simulate_cases
from mammocad.methods._default.training.fitting import Schedule, fit_network
from mammocad.methods._default.training.images import TrainingImage
from mammocad.methods._default.training.networks import BACKBONES, ContextNetwork
from mammocad.methods._default.training.partition import describe_cases
from mammocad.methods._default.training.samplers import ContextSampler
from mammocad.methods._default.training.tuning import tune_model
from mammocad.methods._protocol import TrainingContext
from mammocad.model import Model

STUDENT_BACKBONE, TEACHER_BACKBONE = BACKBONES
SIMULATED_COUNT = 24
FINE_TUNING_MINUTES = 15

_MAX_HOST_COUNT = 36  # normal images in which calcifications are simulated
_FINE_TUNING_EPOCHS = 20
_REHEARSAL_COUNT = 3  # simulated images, so that fine-tuning sees both kinds


@dataclass(frozen=True)
class Stage:
    """The training of one context network. The last stage of a recipe distils all the earlier ones."""

    backbone: str
    zoom: float
    drop_rate: float
    window_side: int
    schedule: Schedule


GPU_STAGES = (
    Stage(TEACHER_BACKBONE, 1, 0.2, 640, Schedule(3000, 48, 2.5e-4)),
    Stage(TEACHER_BACKBONE, 1.5, 0.2, 640, Schedule(3000, 32, 2e-4)),
    Stage(STUDENT_BACKBONE, 1, 0.05, 640, Schedule(6000, 48, 5e-4)),
)
CPU_STAGES = (Stage(STUDENT_BACKBONE, 1, 0.05, 384, Schedule(8000, 16, 2e-4)),)


def train_model(
    collections: Sequence[Sequence[Case]],
    validation_cases: Sequence[Case],
    checkpoint_directory: Path,
    seed: int,
    step_count: int | None = None,
) -> Model:
    """Train both networks, the context network on a GPU if there is one, and calibrate them.

    Args:
        collections: The training cases of each data set.
        validation_cases: The cases to which probabilities and thresholds are fitted.
        checkpoint_directory: A run with the same cases and settings resumes from the files that it left here.
        seed: The seed of every random choice.
        step_count: The steps of each stage, in place of its own number.

    Raises:
        InputError: The training or validation cases lack benign or malignant lesions, or cannot be read.
    """
    cases = [case for collection in collections for case in collection]
    for role, part in (("training", cases), ("validation", validation_cases)):
        if not {lesion.malignant for case in part for lesion in case.lesions} >= {True, False}:
            raise InputError(f"the {role} patients need both a benign and a malignant lesion with a position")
    *collections, validation_cases = map(select_large_enough, [*collections, validation_cases])
    cases, rng = [case for collection in collections for case in collection], np.random.default_rng(seed)
    images = load_images([*collections, simulate_cases(SIMULATED_COUNT, rng)])
    stages = GPU_STAGES if torch.cuda.is_available() else CPU_STAGES
    prefix = _make_checkpoint_prefix(checkpoint_directory, images, stages, step_count, seed)

    networks: list[nn.Module] = []
    for index, stage in enumerate(stages):
        torch.manual_seed(seed + index)
        network = ContextNetwork(stage.backbone, stage.zoom, stage.drop_rate)
        network.load_pretrained(load_file(hf_hub_download(stage.backbone, "model.safetensors")))
        schedule = replace(stage.schedule, step_count=step_count or stage.schedule.step_count)
        sampler = ContextSampler(images, stage.window_side, seed + index, _get_device())
        teachers = networks if stage is stages[-1] else []
        networks.append(fit_network(network, sampler, schedule, Path(f"{prefix}-{index}.pt"), teachers))

    patch_path = Path(f"{prefix}-patch.npz")
    if not patch_path.exists():
        layers = get_layers(Model.shipped("default"), SIMULATED)
        if normal_cases := [case for case in cases if case.normal]:
            hosts = [normal_cases[index] for index in rng.permutation(len(normal_cases))[:_MAX_HOST_COUNT]]
            layers = patch_network.pretrain_layers(hosts, step_count or patch_network.STEP_COUNT, seed)
        arrays = _fit_real_clusters(layers, cases, step_count or bags.STEP_COUNT, seed)
        Model("default", arrays | patch_network.store_layers(layers, SIMULATED)).save(patch_path)
    model = Model("default", {**Model.load(patch_path).arrays, **export_context_network(networks[-1])})
    if not any(case.normal for case in cases):
        model = replace(model, training=Model.shipped("default").training)
    return record_patients(tune_model(model, validation_cases), cases, validation_cases, seed)


def fine_tune_networks(
    model: Model, cases: Sequence[Case], context: TrainingContext
) -> dict[str, np.ndarray]:
    """Return the arrays of the networks of ``model``, trained further on ``cases``."""
    if not any(case.lesions for case in cases):
        raise InputError("fine-tuning needs training patients with a lesion that has a position")
    network, (stage,) = ContextNetwork(STUDENT_BACKBONE), CPU_STAGES
    restore(network, _make_example(), model.arrays, CONTEXT)
    images = load_images([cases, simulate_cases(_REHEARSAL_COUNT, np.random.default_rng(context.seed))])
    batch_size, seconds = stage.schedule.batch_size, 60 * (context.minutes or FINE_TUNING_MINUTES)
    schedule = Schedule(_FINE_TUNING_EPOCHS * len(cases) // batch_size + 1, batch_size, 5e-5, seconds, True)
    sampler = ContextSampler(images, stage.window_side, context.seed, _get_device())
    with tempfile.TemporaryDirectory() as scratch:
        prefix = _make_checkpoint_prefix(
            context.checkpoint_directory or Path(scratch), images, schedule, context.seed
        )
        arrays = export_context_network(fit_network(network, sampler, schedule, prefix.with_suffix(".pt")))
    return arrays | _fit_real_clusters(
        get_layers(model, REAL), cases, min(len(cases), bags.STEP_COUNT), context.seed, 2e-4
    )


def export_context_network(network: nn.Module) -> dict[str, np.ndarray]:
    """Return a model's arrays for this network."""
    return export(network.cpu(), _make_example(), CONTEXT)


def record_patients(
    model: Model, training_cases: Sequence[Case], validation_cases: Sequence[Case], seed: int
) -> Model:
    """Record these cases, and the patients of the other models on which detection depends."""
    data = f"{describe_cases(training_cases)}; tuned on {describe_cases(validation_cases)}"
    others = (Model.shipped(name).training for name in ("anatomy", _image_check.MODEL_NAME))
    model = replace(model, training=model.training.merge(*others))
    return model.trained_on([*training_cases, *validation_cases], data=data, seed=seed)


def _fit_real_clusters(
    layers: list[Layer], cases: Sequence[Case], step_count: int, seed: int, learning_rate: float = 2e-3
) -> dict[str, np.ndarray]:
    """A collection that lists no calcifications may hold some, so only its normal images are used."""
    sources = {case.source for case in cases for lesion in case.lesions if lesion.kind == "calcifications"}
    if sources:
        usable = [case for case in cases if case.normal or case.source in sources]
        usable += bags.make_artefact_cases(cases, len(usable) // 16 + 1)
        collected = ordered_map(partial(bags.collect_bag, layers=layers), usable)
        layers = bags.fit_bags(
            layers, [bag for bag in collected if bag is not None], step_count, seed, learning_rate
        )
    return patch_network.store_layers(layers, REAL)


def _make_checkpoint_prefix(directory: Path, images: Sequence[TrainingImage], *settings: object) -> Path:
    """The name is a digest of the data and the settings, so that no other run's checkpoint is resumed."""
    digest = hashlib.sha256(repr((settings, _get_device())).encode())
    for image in images:
        digest.update(image.intensity.data)
        digest.update(image.lesions.tobytes())
    directory.mkdir(parents=True, exist_ok=True)
    return directory / digest.hexdigest()[:8]


def _make_example() -> torch.Tensor:
    return torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def _get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")

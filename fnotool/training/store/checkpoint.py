"""Models as safetensors files that describe themselves. Nothing is pickled."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import BaseModel, Field, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fnotool import __version__
from fnotool.base.allocation import AllocationLimit
from fnotool.base.errors import UserError, require_version
from fnotool.base.files import atomic
from fnotool.base.guard import record_input
from fnotool.base.settings import Settings, parse
from fnotool.simulations.problem import Problem
from fnotool.training.config import ModelSection
from fnotool.training.store.migrations import migrate
from fnotool.training.task import Model, task_of

FORMAT_VERSION = 4
MOST_BYTES, MOST_CARD_BYTES = 2**36, 2**22
_READ_FROM_CONFIG = {"about": {"summary", "credits", "quoted"}, "data": set(), "task": set(), "train": {"seed"}}


class Run(Settings):
    """One `fnotool train` that went into the weights."""

    preset: str
    data: str
    data_hash: str
    samples: int
    updates: int
    minutes: float
    seconds_per_epoch: float | None = None
    peak_memory_mib: float | None = None
    hardware: str
    held_out_from: int | None = None  # Of data that is one long run: the first frame that was kept for validation.


class Baseline(Settings):
    """What needs no training, by the measure of the validation error."""

    model: str
    error: float


class _Row(BaseModel):
    model: str = ""
    protocol: str
    fields: dict[str, dict[str, float | None]] = {}


class _Score(_Row):
    """What a stored result must have to be shown."""

    data: str
    baseline: _Row


class _Resumable(BaseModel):
    trainer: dict[str, Any]
    progress: float
    overrides: dict[str, Any]
    threads: int | None = Field(None, ge=1, le=4096)


class Card(Settings):
    """A checkpoint's header: all that loading it needs, and where it came from."""

    format_version: int = FORMAT_VERSION
    written_by: str = f"fnotool {__version__}"
    model: ModelSection
    problem: Problem | None
    config: dict[str, Any]  # The whole resolved preset.
    runs: tuple[Run, ...] = Field(min_length=1)
    validation: float | None = None  # Of the weights in this file.
    validation_baseline: Baseline | None = None
    scores: tuple[dict[str, Any], ...] = ()

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for section, keys in _READ_FROM_CONFIG.items():
            if not (isinstance(values := self.config.get(section), dict) and keys <= values.keys()):
                raise ValueError(f"config.{section} is incomplete")
        for score in self.scores:
            _Score.model_validate(score)
        return self

    def describe_validation(self) -> str:
        """The error, beside its baseline's."""
        baseline = self.validation_baseline
        beside = f" ({baseline.model}: {baseline.error:.4g})" if baseline else ""
        beside += ", from before the model was fitted to that data too" * bool(
            self.problem and self.problem.is_refitted
        )
        return "" if self.validation is None else f"{self.validation:.4g}{beside}"


@dataclass(frozen=True)
class Seen:
    """What a file holds of its training data, for honest scores."""

    digests: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.int64))  # Of frames, or of pictures.
    mean_field: Tensor | None = None  # (outputs, *grid), of a steady problem.
    shared: dict[str, Tensor] = field(default_factory=dict)  # What all samples had alike, where parameters varied.


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    card: Card
    state: dict[str, Any] | None  # What a resumable file adds.
    seen: Seen | None = None
    condition: str = ""  # Why the run that it comes from is not finished, if it is not.


def _pack(tree: Any, path: str, tensors: dict[str, Tensor]) -> Any:
    """`tree` as JSON, with its tensors moved to `tensors`."""
    if isinstance(tree, Tensor):
        tensors[path] = tree
        # Strides are kept because they set the order of later sums, and so the last bits of a resumed run.
        return {"$tensor": path, "strides": tree.stride()}
    if isinstance(tree, dict):
        return {str(key): _pack(value, f"{path}/{key}", tensors) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_pack(value, f"{path}/{index}", tensors) for index, value in enumerate(tree)]
    return tree


def _unpack(text: str, tensors: dict[str, Tensor]) -> Any:
    def revive(node: dict[str, Any]) -> Any:
        if "$tensor" not in node:
            return node
        tensor = tensors.pop(node["$tensor"])
        if 0 < 2 * tensor.numel() < sum((size - 1) * stride for size, stride in zip(tensor.shape, node["strides"])):
            raise ValueError(f"{node['$tensor']} has strides that do not fit it")
        return torch.empty_strided(tensor.shape, node["strides"], dtype=tensor.dtype).copy_(tensor)

    return json.loads(text, object_hook=revive)


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, x in sorted(tensors.items()):
        digest.update(f"{name} {x.dtype} {list(x.shape)}".encode())
        digest.update(x.flatten().view(torch.uint8).numpy().data if x.numel() else b"")
    return digest.hexdigest()


def save_checkpoint(
    path: Path, weights: dict[str, Tensor], card: Card, state: dict[str, Any] | None = None, seen: Seen | None = None
) -> None:
    """Write the file whole or not at all."""
    tensors = dict(weights)
    metadata = {"fnotool": json.dumps(card.plain())}
    for key, tree in (("state", state), ("seen", seen and vars(seen))):
        if tree is not None:
            metadata[key] = json.dumps(_pack(tree, key, tensors))
    tensors = {name: x.detach().cpu().contiguous() for name, x in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, metadata | {"sha256": _checksum(tensors)}))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, str]]]:
    """The file and its header. A fault anywhere in the block is reported as the file's."""
    record_input(path)
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is past the limit of {MOST_BYTES // 2**30} GiB for a model file")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "fnotool" not in metadata:
                raise UserError(f"{path} is a safetensors file, but fnotool did not write it")
            if len(metadata["fnotool"]) > MOST_CARD_BYTES:
                raise UserError(f"{path} has a header past the limit of {MOST_CARD_BYTES // 2**20} MiB")
            require_version(path, json.loads(metadata["fnotool"])["format_version"], FORMAT_VERSION)
            yield file, metadata
    except (SafetensorError, ValueError, KeyError, TypeError, AttributeError, RuntimeError, OverflowError) as error:
        raise UserError(f"{path} is damaged or is not a model file ({error!s:.500})") from None


def read_card(path: Path) -> Card:
    """Without the tensors."""
    with _opened(path) as (_, metadata):
        return parse(Card, migrate(json.loads(metadata["fnotool"]), None)[0], path)


def load_checkpoint(path: Path) -> Checkpoint:
    """The model comes on the CPU, in evaluation mode."""
    with _opened(path) as (file, metadata):
        header = json.loads(metadata["fnotool"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        if header["format_version"] > 1 and metadata.get("sha256") != _checksum(tensors):
            raise UserError(f"{path} is damaged: its tensors do not match its checksum")
        state, seen = (_unpack(metadata[key], tensors) if key in metadata else None for key in ("state", "seen"))
        header, state = migrate(header, state)
        card = parse(Card, header, path)
        state = None if state is None else dict(parse(_Resumable, state, path))
        allowed = 2 * sum(tensor.numel() for tensor in tensors.values()) + 2**20  # Some tensors serve to make others.
        with AllocationLimit(allowed, f"{path} is damaged: its header describes a larger model than the file holds"):
            model = task_of(card.model).build(card.model, card.problem)
        model.load_state_dict(tensors)
        for name in (name for name, tensor in tensors.items() if not tensor.sum().isfinite()):
            raise ValueError(f"{name} holds NaN or infinity")
        model.card, model.seen = card, Seen(**seen) if seen else None
        return Checkpoint(model.eval(), card, state, model.seen)

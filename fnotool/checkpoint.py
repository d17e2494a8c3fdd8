"""Models as safetensors files that describe themselves. Nothing is pickled."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fnotool import __version__
from fnotool.config.schema import Settings, parse
from fnotool.errors import UserError, require_version
from fnotool.fields import Problem
from fnotool.files import atomic
from fnotool.models import Model, ModelConfig, build_model

FORMAT_VERSION = 1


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


class Card(Settings):
    """A checkpoint's header: all that loading it needs, and where it came from."""

    format_version: int = FORMAT_VERSION
    written_by: str = f"fnotool {__version__}"
    model: ModelConfig
    problem: Problem | None
    config: dict[str, Any]  # The whole resolved preset.
    runs: tuple[Run, ...] = ()
    validation: float | None = None
    scores: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    model: Model
    card: Card
    state: dict[str, Any] | None  # What a resumable file adds.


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
        return torch.empty_strided(tensor.shape, node["strides"], dtype=tensor.dtype).copy_(tensor)

    return json.loads(text, object_hook=revive)


def save_checkpoint(path: Path, weights: dict[str, Tensor], card: Card, state: dict[str, Any] | None = None) -> None:
    """Write the file whole or not at all."""
    tensors = dict(weights)
    metadata = {"fnotool": json.dumps(card.plain())}
    if state is not None:
        metadata["state"] = json.dumps(_pack(state, "state", tensors))
    with atomic(path) as scratch:
        scratch.write_bytes(save({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, metadata))


def load_checkpoint(path: Path) -> Checkpoint:
    """The model comes on the CPU, in evaluation mode."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "fnotool" not in metadata:
                raise UserError(f"{path} is a safetensors file, but fnotool did not write it")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        header = json.loads(metadata["fnotool"])
        require_version(path, header["format_version"], FORMAT_VERSION)
        card = parse(Card, header, path)
        state = _unpack(metadata["state"], tensors) if "state" in metadata else None
        with torch.random.fork_rng(devices=[]):  # Loading a model must not disturb the caller's random numbers.
            model = build_model(card.model, card.problem)
        model.load_state_dict(tensors)
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise UserError(f"{path} is damaged or is not a model file ({error})") from None
    return Checkpoint(model.eval(), card, state)

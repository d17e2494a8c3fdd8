"""Finding the model that a name stands for."""

from pathlib import Path

import torch

from fnotool.checkpoint import Checkpoint, load_checkpoint
from fnotool.devices import CPU
from fnotool.errors import UserError, unknown
from fnotool.models.difffno import DiffFNO
from fnotool.models.surrogate import Surrogate
from fnotool.workflows.run_folder import RunFolder

WEIGHTS = Path(__file__).parents[1] / "weights"


def bundled_names() -> list[str]:
    return sorted(path.stem for path in WEIGHTS.glob("*.safetensors"))


def locate(model: str) -> Path:
    """The file of a bundled model's name, a run folder or a path. `./NAME` is a folder that has a bundled name."""
    path = Path(model)
    if model in bundled_names():
        if RunFolder(path).files:
            raise UserError(f"'{model}' is both a bundled model and a run folder here; write ./{model} for the run")
        return WEIGHTS / f"{model}.safetensors"
    if path.is_dir():
        run = RunFolder(path)
        run.require_known_version()
        if saved := [file for file in (run.model, run.checkpoint) if file.exists()]:
            return saved[0]
        raise UserError(f"the folder {model} holds no {run.model.name}")
    if path.exists():
        return path
    if path.suffix or path.name != model:
        raise UserError(f"the model {model} does not exist")
    raise UserError(f"{unknown('model', model, bundled_names())} A run folder or a .safetensors file also serves")


def open_model(model: str, device: torch.device = CPU) -> Checkpoint:
    checkpoint = load_checkpoint(locate(model))
    checkpoint.model.to(device)
    return checkpoint


def _wrong_kind(model: torch.nn.Module, name: str, needed: str) -> UserError:
    if isinstance(model, Surrogate):
        kind, command = ("a steady", "predict") if model.problem.steady else ("a time-dependent", "rollout")
        return UserError(f"{name} is {kind} surrogate, not {needed}; use it with `fnotool {command}`")
    return UserError(f"{name} is an image model, not {needed}; use it with `fnotool upscale`")


def as_upscaler(model: torch.nn.Module, name: str) -> DiffFNO:
    if not isinstance(model, DiffFNO):
        raise _wrong_kind(model, name, "an image model")
    return model


def as_surrogate(model: torch.nn.Module, name: str, steady: bool | None = None) -> Surrogate:
    if not isinstance(model, Surrogate) or steady not in (None, model.problem.steady):
        kinds = {None: "a surrogate", True: "a steady surrogate", False: "a time-dependent surrogate"}
        raise _wrong_kind(model, name, kinds[steady])
    return model

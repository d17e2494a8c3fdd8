"""The Python interface. `fnotool` exports all of it.

Data that is not a plain array goes through a temporary file, so it takes the very path that the command line's does.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fnotool.base.devices import device_of, keep_freed_memory, select_device
from fnotool.base.errors import UserError, caution
from fnotool.base.progress import Note, Progress
from fnotool.base.settings import parse
from fnotool.pictures.difffno.model import Sampling, as_upscaler
from fnotool.pictures.files.in_memory import as_picture
from fnotool.pictures.upscaling.picture import Target, upscale_picture
from fnotool.pictures.upscaling.super_resolve import Method
from fnotool.simulations.formats import Hints
from fnotool.surrogates import arrays, cases, sources
from fnotool.surrogates import rollout as rollouts
from fnotool.surrogates.questions import Question, pose
from fnotool.surrogates.surrogate import Surrogate, as_surrogate
from fnotool.training import train as training
from fnotool.training.scoring import evaluate as scoring
from fnotool.training.store.checkpoint import save_checkpoint
from fnotool.training.store.locate import open_model
from fnotool.training.task import Model

ModelLike = nn.Module | str | PathLike[str]


def load(model: str | PathLike[str], device: str | torch.device = "cpu") -> Model:
    """A bundled model, a run folder or a `.safetensors` file, as an `nn.Module` in evaluation mode."""
    return open_model(fspath(model), torch.device(device)).model


def save(model: nn.Module, path: str | PathLike[str]) -> None:
    """Write a model that `train` or `load` gave, with its present weights, as a file that every command takes."""
    if not (isinstance(model, Model) and model.card):
        raise UserError("only a model from fnotool.train or fnotool.load can be saved")
    weights = {name: x.float() if x.is_floating_point() else x for name, x in model.state_dict().items()}
    save_checkpoint(Path(path), weights, model.card.model_copy(update={"problem": model.problem}), seen=model.seen)


def _named(model: ModelLike) -> tuple[nn.Module, str]:
    return (model, "the model") if isinstance(model, nn.Module) else (load(model), fspath(model))


def _is_xarray(data: object) -> bool:
    return "xarray" in sys.modules and isinstance(data, sys.modules["xarray"].Dataset | sys.modules["xarray"].DataArray)


def _as_file(data: Any, folder: Path, name: str) -> Path:
    if isinstance(data, str | PathLike):
        return Path(data)
    if _is_xarray(data):
        data.to_netcdf(path := folder / f"{name}.nc")
        return path
    named = data if isinstance(data, Mapping) else {"u": data}
    plain = {key: x.numpy(force=True) if isinstance(x, Tensor) else np.asarray(x) for key, x in named.items()}
    np.savez(path := folder / f"{name}.npz", allow_pickle=False, **plain)
    return path


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="fnotool-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _warnings_only(event: Progress | Note) -> None:
    if isinstance(event, Note) and event.warning:
        caution(event.text)


def train(
    data: Any,
    minutes: float | None = None,
    *,
    preset: str = "auto",
    target: Sequence[str] | None = None,
    axes: str | None = None,
    points: str | None = None,
    cells: str | None = None,
    seed: int | None = None,
    device: str = "auto",
) -> Model:
    """Train on a path, an xarray Dataset, or a dict of arrays with their `axes`. The rest is as `fnotool train`."""
    with _scratch() as folder:
        target = [target] if isinstance(target, str) else target
        overrides = training.overrides_of(_as_file(data, folder, "data"), None, target, axes, points, cells)
        overrides["train"] = {key: x for key, x in (("minutes", minutes), ("seed", seed)) if x is not None}
        where = select_device(device)
        training.train(training.Request(preset, overrides, folder / "run", device=where), _warnings_only)
        return load(folder / "run", where)


def evaluate(
    model: ModelLike,
    data: Any = None,
    *,
    horizon: int | None = None,
    interval: float | None = None,
    axes: str | None = None,
) -> dict[str, Any]:
    """The object that `fnotool eval --json` has for this model. Arrays have the `axes` of training by default."""
    with _scratch() as folder:
        held, name = _named(model)
        if isinstance(model, nn.Module):
            save(model, name := str(folder / "model.safetensors"))
        if isinstance(data, Mapping) and not _is_xarray(data) and isinstance(held, Model) and held.card:
            axes = axes or held.card.config["data"].get("axes")
        path = None if data is None else _as_file(data, folder, "data")
        request = scoring.Request(
            path, device=device_of(held), hints=Hints(axes), horizon=horizon, interval=_level(interval)
        )
        result = scoring.evaluate([name], request, _warnings_only)[0]
    return result | {"model": "the model"} if isinstance(model, nn.Module) else result


def upscale(
    image: Any,
    scale: float,
    model: ModelLike = "upscaler",
    *,
    steps: int = 1,
    tolerance: float | None = None,
    seed: int = 0,
    tile: int | None = None,
    denoise: float = 1.0,
    wrap: bool = False,
) -> Any:
    """Enlarge a picture, upright and with its transparency. `steps` above 1 or a `tolerance` samples fine texture.

    It gives back the kind that it is given: a Pillow image, an array (H, W[, C]) or a tensor ([B,] C, H, W). A path
    gives a Pillow image.
    """
    sampling = parse(Sampling, {"steps": steps, "tolerance": tolerance, "seed": seed}, "sampling")
    keep_freed_memory()
    target, method = Target(scale), Method(sampling, tile, denoise=denoise, wrap=wrap)
    picture, like_the_input = as_picture(image)
    return like_the_input(upscale_picture(as_upscaler(*_named(model)), picture, target, method))


def _level(interval: float | None) -> float | None:
    if interval is not None and not 0 < interval < 1:
        raise UserError(f"interval must lie between 0 and 1, as 0.9 does, not {interval}")
    return interval


def _tensor(values: Any) -> Tensor | None:
    return values if values is None or isinstance(values, Tensor) else torch.from_numpy(np.array(values, np.float64))


def _answer(
    model: Surrogate,
    name: str,
    given: Any,
    inputs: Any,
    forcing: Any,
    steps: int | None,
    at: Mapping[str, Any] | None,
    interval: float | None,
) -> Any:
    """`given` is the frames, or a steady problem's inputs."""
    steady, at = model.problem.steady, dict(at or {})
    numbers = {key: x.numpy(force=True) if isinstance(x, Tensor) else x for key, x in at.items()}
    if _level(interval):
        sources.require_interval(model, name, device_of(model), _warnings_only)
    if isinstance(given, str | PathLike) or _is_xarray(given) or (given is None and at):
        with _scratch() as folder:
            path, later = (
                None if x is None else _as_file(x, folder, key) for key, x in (("data", given), ("forcing", forcing))
            )
            question = Question(
                path, at=numbers, forcing=later, start=None if steady else -1, steps=steps, interval=interval
            )
            extent = pose(model, name, question, _warnings_only)
            steps = extent.steps
            if _is_xarray(given):
                rollouts.run(model, extent, [folder / "result.nc"])
                return sys.modules["xarray"].load_dataset(folder / "result.nc")
            model, samples = model.on(extent.match.fields.domain), arrays.samples_in(extent)
    else:
        steps = steps or max(np.shape(forcing)[1] - 1 if np.ndim(forcing) > 1 else 1, 1)
        if numbers:
            numbers = cases.checked(model, numbers)
            inputs = inputs if steady or inputs is not None else cases.inputs_for(model, numbers, np.shape(given))
        tensors = (None, _tensor(given)) if steady else (_tensor(given), _tensor(inputs))
        samples = arrays.samples_of(model, *tensors, _tensor(forcing), steps)
    varied = {key.casefold(): key for key in model.problem.varied}
    values = {
        varied[key.casefold()]: torch.as_tensor(x, dtype=model.mean.dtype)
        for key, x in at.items()
        if key.casefold() in varied
    }
    result = arrays.predicted(model, arrays.with_values(model, samples, values), steps, interval)
    result = result[:, 0] if steady else result
    return (
        result
        if any(isinstance(x, Tensor) for x in (given, inputs, forcing, *at.values()))
        else result.numpy(force=True)
    )


def rollout(
    model: ModelLike,
    frames: Any = None,
    steps: int | None = None,
    inputs: Any = None,
    *,
    forcing: Any = None,
    at: Mapping[str, Any] | None = None,
    interval: float | None = None,
) -> Any:
    """Continue `frames` (B, T, C, *grid), and give the next (B, steps, C, *grid); or continue an xarray Dataset.

    `inputs` (B, K, *grid) holds the fields that are constant in time, and `forcing` (B, steps + 1, F, *grid) those
    that are given, from the last frame on. `at` sets parameters. With `interval`, bounds follow the fields.
    By default it runs for as long as `forcing` does, or else for the model's horizon.
    """
    surrogate = as_surrogate(*_named(model), steady=False)
    if steps is not None and steps < 1:
        raise UserError(f"steps must be at least 1, not {steps}")
    steps = surrogate.problem.horizon if steps is None and forcing is None else steps
    return _answer(
        surrogate, "" if isinstance(model, nn.Module) else fspath(model), frames, inputs, forcing, steps, at, interval
    )


def predict(
    model: ModelLike, inputs: Any = None, *, at: Mapping[str, Any] | None = None, interval: float | None = None
) -> Any:
    """Solve steady problems: (B, K, *grid) -> (B, C, *grid), or from an xarray Dataset, a path or `at` alone."""
    surrogate = as_surrogate(*_named(model), steady=True)
    return _answer(
        surrogate, "" if isinstance(model, nn.Module) else fspath(model), inputs, None, None, 1, at, interval
    )

"""A surrogate's predictions for arrays in memory."""

from dataclasses import replace

import torch
from torch import Tensor

from fnotool.base.devices import CPU, device_of, keep_freed_memory
from fnotool.base.errors import UserError
from fnotool.simulations.samples import Samples
from fnotool.surrogates.calibration import half_width
from fnotool.surrogates.mask import require_known
from fnotool.surrogates.outputs.extent import Extent, Prediction
from fnotool.surrogates.predictor import Predictor
from fnotool.surrogates.stepper import rollout
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.validity import Watch


def samples_of(
    model: Surrogate, frames: Tensor | None, inputs: Tensor | None, forcing: Tensor | None, steps: int
) -> Samples:
    """The user's tensors, once their shapes are checked. `forcing` begins at the last of `frames`."""
    problem = model.problem
    channels, axes = len(problem.outputs), len(problem.grid)
    if problem.box or problem.clock:
        needed = "a mesh" if problem.box else "dates"
        raise UserError(f"the model needs {needed}, which arrays do not hold; give it a path or an xarray Dataset")
    if frames is None:
        if inputs is None or inputs.ndim != 2 + axes or inputs.shape[1] != len(problem.inputs) or not inputs.numel():
            raise UserError(
                f"inputs must be (B, {len(problem.inputs)}, *grid) with {axes} grid axes, for the fields "
                f"{list(problem.inputs)}, not {inputs is not None and tuple(inputs.shape)}"
            )
        frames = inputs.new_empty(len(inputs), 0, channels, *inputs.shape[2:])
    elif frames.ndim != 3 + axes or frames.shape[2] != channels or not frames.numel():
        raise UserError(f"frames must be (B, T, {channels}, *grid) with {axes} grid axes, not {tuple(frames.shape)}")
    count, grid = len(frames), frames.shape[3:]
    inputs = frames.new_empty(count, 0, *grid) if inputs is None else inputs
    if inputs.shape != (wanted := (count, len(problem.inputs), *grid)):
        raise UserError(f"inputs must be {wanted}, for the fields {list(problem.inputs)}, not {tuple(inputs.shape)}")
    frames, wanted = frames[:, -problem.history :], (count, steps + 1, len(problem.forcings), *grid)
    if (None if forcing is None else forcing.shape) != (wanted if problem.forcings else None):
        raise UserError(f"forcing must be {wanted}, for the fields {list(problem.forcings)} from the last frame on")
    if forcing is not None:
        forcing = torch.cat([forcing[:, :1].expand(-1, frames.shape[1] - 1, *wanted[2:]), forcing], dim=1)
    return Samples(frames, inputs, "", range(count), forcing)


def samples_in(extent: Extent) -> Samples:
    """All that the predictions start from, in memory. They begin after the last frame."""
    stored = extent.match.stored(range(extent.samples))
    first, driving = max(extent.start - extent.problem.history, 0), extent.match.driving
    samples = replace(stored, match=replace(extent.match, driving=None)).part(slice(None), slice(first, extent.start))
    forcing = driving.read(driving.names, samples.rows, range(first, extent.start + extent.steps)) if driving else None
    frames = samples.inputs.new_empty(len(samples), 0, len(extent.names), *samples.inputs.shape[2:])
    return replace(samples, frames=frames if extent.problem.steady else samples.frames, forcing=forcing)


def with_values(model: Surrogate, samples: Samples, values: dict[str, Tensor]) -> Samples:
    """With these parameters, each a number or (B,), in a way that gradients pass through."""
    channels = list(samples.inputs.unbind(1))
    for name, value in values.items():
        like = channels[row := model.problem.inputs.index(name)]
        channels[row] = value.to(like.device, model.mean.dtype).view(-1, *[1] * (like.ndim - 1)).expand_as(like)
    return (
        replace(samples, inputs=torch.stack([x.to(model.mean.dtype) for x in channels], dim=1)) if values else samples
    )


def predicted(model: Surrogate, samples: Samples, steps: int, interval: float | None = None) -> Tensor:
    """(B, steps, columns, *grid), on the device of the inputs. It is differentiable if any of them asks for that."""
    tensors = samples.frames, samples.inputs, samples.forcing
    frames, inputs, forcing = (x if x is None else x.to(samples.inputs.device, model.mean.dtype) for x in tensors)
    assert frames is not None and inputs is not None
    samples, start = replace(samples, frames=frames, inputs=inputs, forcing=forcing), frames.shape[1]
    watch, grid = Watch(model, steps), tuple(inputs.shape[2:])
    watch.check_length()
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors):
        if interval:
            raise UserError("an interval has no gradient; ask for it in a call of its own")
        there = samples.to(device_of(model))
        past = there.history(start, model.problem.history)
        with torch.no_grad():
            require_known(
                model.problem, model.mask, there, torch.cat([past.flatten(1, 2), there.inputs], 1), model.problem.read
            )
            watch.check_inputs(samples, start)
        return rollout(model.stepper(grid), past, there.inputs, steps, there.forcing_from(start)).to(inputs.device)
    keep_freed_memory()
    result = inputs.new_empty(len(inputs), steps, len(model.problem.outputs) * (3 if interval else 1), *grid)
    predictor = Predictor(model, grid, steps)
    with torch.no_grad():
        for rows in predictor.batches(len(samples)):
            for step, frame in enumerate(predictor.checked_frames(batch := samples[rows], start, watch)):
                half = half_width(model, batch.to(CPU), frame.cpu(), step, interval).to(frame) if interval else None
                result[rows, step] = Prediction(batch, step, frame, None, half).columns
    return result

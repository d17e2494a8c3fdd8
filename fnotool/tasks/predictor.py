"""Running a surrogate outside training, batch after batch."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import islice

import torch
from torch import Tensor

from fnotool.devices import device_of
from fnotool.errors import UserError
from fnotool.models.network import Stage
from fnotool.models.surrogate import Surrogate
from fnotool.samples import Samples

_POINTS_PER_BATCH = {"cpu": 2**15}  # Small enough for a layer's activations to stay in the cache.
_STEPS_PER_COPY = {"cpu": 1}  # The host waits for a GPU once for each copy.
_MOST_GRAPHED_POINTS, _FEWEST_GRAPHED_STEPS = 2**18, 8


def _graphed(step: Stage) -> Stage:
    """Replays one CUDA graph for each shape, since launching a small step's kernels takes longer than running them."""

    @cache
    @torch.inference_mode(False)
    @torch.no_grad()
    def capture(
        shape: torch.Size, dtype: torch.dtype, device: torch.device
    ) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        given, graph = torch.zeros(shape, dtype=dtype, device=device), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):  # Libraries set themselves up in their first call, which a graph cannot hold.
            step(given)
        torch.cuda.current_stream(device).wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            return graph, given, step(given)

    def replay(x: Tensor) -> Tensor:
        graph, given, result = capture(x.shape, x.dtype, x.device)
        given.copy_(x)
        graph.replay()
        return result.clone()

    return replay


class Predictor:
    """`steps` frames at a time on one grid, at the model's present weights."""

    def __init__(self, model: Surrogate, grid: tuple[int, ...], steps: int) -> None:
        self._model, self._steps, self._device = model, steps, device_of(model)
        points = _POINTS_PER_BATCH.get(self._device.type, 2**21) / model.network.memory**0.5
        self.batch_size = max(1, int(points / math.prod(grid) / 2 ** len(model.problem.average)))
        with torch.no_grad():
            self._step = model.bind(model.mean.new_empty(0, 0, *grid))
        self._graphed_step = _graphed(self._step)

    def batches(self, samples: int) -> Iterator[slice]:
        size = math.ceil(samples / math.ceil(samples / self.batch_size))
        return (slice(first, first + size) for first in range(0, samples, size))

    @torch.inference_mode()
    def frames(self, batch: Samples, start: int) -> Iterator[Tensor]:
        """Each is (B, C, *grid) on the batch's device. The first has the index `start`."""
        model, device = self._model, self._device
        past, inputs = batch.frames[:, start - model.problem.history : start].to(device), batch.inputs.to(device)
        small = len(batch) * math.prod(batch.shape[3:]) <= _MOST_GRAPHED_POINTS
        graphed = device.type == "cuda" and model.network.graphable and small and self._steps >= _FEWEST_GRAPHED_STEPS
        frames = islice(model.march(past, inputs, self._graphed_step if graphed else self._step), self._steps)
        while some := list(islice(frames, _STEPS_PER_COPY.get(device.type, 16))):
            yield from torch.stack(some).to(batch.frames.device)

    def finite_frames(self, batch: Samples, start: int) -> Iterator[Tensor]:
        """The same, up to an error at the first that is NaN or infinite."""
        for step, frame in enumerate(self.frames(batch, start), start=1):
            finite = frame.flatten(1).abs().amax(1).isfinite()
            if not finite.all():
                raise UserError(
                    f"the prediction for sample {batch.rows[int(finite.int().argmin())]} is NaN or infinite at step "
                    f"{step}; the model is unstable for this input"
                )
            yield frame

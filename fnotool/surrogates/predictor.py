"""Running a surrogate outside training, batch after batch."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import torch
from torch import Tensor, nn

from fnotool.base.allocation import count_parameters
from fnotool.base.devices import device_of
from fnotool.base.threads import PARAMETERS_PER_POINT, parts_at_once, side_by_side
from fnotool.layers.hooks import has_hooks
from fnotool.simulations.samples import Samples
from fnotool.surrogates.mask import require_known
from fnotool.surrogates.stepper import Stepper, roll_out
from fnotool.surrogates.surrogate import Surrogate
from fnotool.surrogates.validity import Watch

_POINTS_ON_GPU, _POINTS_ON_CPU = 2**21, 2**19  # In one batch.
_POINTS_PER_THREAD = 10 * 2**12  # Few enough for a layer's activations to stay in the cache.
_STEPS_PER_COPY = {"cpu": 1}  # The host waits for a GPU once for each copy.
_MOST_GRAPHED_POINTS, _FEWEST_GRAPHED_STEPS = 2**18, 8


class _Graphed(Stepper):
    """Replays one CUDA graph for each shape, since launching a small step's kernels takes longer than running them."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__(inner)
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    @torch.inference_mode(False)
    @torch.no_grad()
    def _capture(self, x: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        given, graph = torch.zeros(x.shape, dtype=x.dtype, device=x.device), torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(x.device)
        stream.wait_stream(torch.cuda.current_stream(x.device))
        with torch.cuda.stream(stream):  # Libraries set themselves up in their first call, which a graph cannot hold.
            self.inner(given)
        torch.cuda.current_stream(x.device).wait_stream(stream)
        with torch.cuda.graph(graph, stream=stream):
            return graph, given, self.inner(given)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape not in self._graphs:
            self._graphs[x.shape] = self._capture(x)
        graph, given, result = self._graphs[x.shape]
        given.copy_(x)
        graph.replay()
        return result.clone()


@torch.inference_mode()
def _advance(frames: Iterator[Tensor], steps: int) -> Tensor:
    return torch.stack(list(islice(frames, steps)))


class Predictor:
    """`steps` frames at a time on one grid, at the model's present weights."""

    def __init__(self, model: Surrogate, grid: tuple[int, ...], steps: int) -> None:
        self._model, self._steps, self._device = model, steps, device_of(model)
        self._points = math.prod(grid) * model.network.memory**0.5 * 2 ** len(model.problem.average)
        self.batch_size = max(1, int(_POINTS_ON_GPU / self._points))
        if self._device.type == "cpu":
            parts = parts_at_once(self._device, int(_POINTS_ON_CPU / self._points), self._points)
            points = max(_POINTS_PER_THREAD, min(count_parameters(model) / PARAMETERS_PER_POINT, _POINTS_ON_CPU))
            self.batch_size = parts * max(1, int(points / self._points))
        self._step = model.stepper(grid)
        graphable = model.network.graphable and not (has_hooks(model) or model.problem.base or model.problem.blend)
        self._graphed_step = _Graphed(self._step) if graphable else self._step

    def batches(self, samples: int) -> Iterator[slice]:
        size = math.ceil(samples / math.ceil(samples / self.batch_size))
        return (slice(first, first + size) for first in range(0, samples, size))

    def frames(self, batch: Samples, start: int, forcing: Iterable[Tensor] | None = None) -> Iterator[Tensor]:
        """Each is (B, C, *grid) on the batch's device. The first has the index `start`.

        `forcing` is as `roll_out` takes it, and by default the batch's own.
        """
        model, problem, device = self._model, self._model.problem, self._device
        past, inputs = batch.history(start, problem.history).to(device), batch.inputs.to(device)
        require_known(problem, model.mask, batch, torch.cat([past.flatten(1, 2), inputs], dim=1), problem.read)
        small = len(batch) * self._points <= _MOST_GRAPHED_POINTS and self._steps >= _FEWEST_GRAPHED_STEPS
        step = self._graphed_step if device.type == "cuda" and small else self._step
        parts, at_a_time = parts_at_once(device, len(batch), self._points), _STEPS_PER_COPY.get(device.type, 16)
        queues = [deque[Tensor]() for _ in range(parts)]  # So that the threads do not read the file.
        rollouts = [
            roll_out(step, history, given, iter(queue.popleft, None) if problem.driving else None)
            for queue, history, given in zip(queues, past.tensor_split(parts), inputs.tensor_split(parts))
        ]
        coming = iter(forcing or batch.forcing_from(start) or ())
        with side_by_side(parts) as each:
            for done in range(0, self._steps, at_a_time):
                count = min(at_a_time, self._steps - done)
                for values in islice(coming, count + (not done)):
                    require_known(problem, model.mask, batch, values, problem.driving)
                    for queue, part in zip(queues, values.to(device).tensor_split(parts)):
                        queue.append(part)
                yield from torch.cat(list(each(partial(_advance, steps=count), rollouts)), dim=1).to(
                    batch.frames.device
                )

    def checked_frames(
        self, batch: Samples, start: int, watch: Watch, forcing: Iterable[Tensor] | None = None
    ) -> Iterator[Tensor]:
        """The same, with cautions where training saw nothing like them, and up to an error where they blow up."""
        watch.check_inputs(batch, start)
        bounds, hidden = watch.bounds(batch, start), self._model.hidden(batch, start)
        forcing = map(watch.check_forcing, forcing or batch.forcing_from(start) or ())
        for step, frame in enumerate(self.frames(batch, start, forcing), start=1):
            watch.check_prediction(frame, step, batch, bounds, hidden)
            yield frame

"""Recording a computation once and replaying it, since launching small kernels takes longer than running them."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


class Recording(Generic[Result]):
    """`function` on CUDA tensors of these shapes. It must not involve the host, and each call overwrites its result."""

    def __init__(self, function: Callable[..., Result], examples: Sequence[Tensor]) -> None:
        device = examples[0].device
        self._given, self._graph = [x.clone() for x in examples], torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream(device)
        stream.wait_stream(torch.cuda.current_stream(device))
        with torch.cuda.stream(stream):  # Libraries set themselves up in their first call, which a graph cannot hold.
            function(*self._given)
        torch.cuda.current_stream(device).wait_stream(stream)
        with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
            self._result = function(*self._given)

    def __call__(self, *tensors: Tensor) -> Result:
        for given, x in zip(self._given, tensors, strict=True):
            given.copy_(x)
        self._graph.replay()
        return self._result

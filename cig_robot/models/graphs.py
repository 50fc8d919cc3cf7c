"""Replay a method's many small GPU operations as one CUDA graph."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from cig_robot.models import ranks
from cig_robot.models.randomness import Randomness
from cig_robot.ops import selection

Method = TypeVar("Method", bound=Callable[..., Tensor])

# Libraries set themselves up in the first calls, and a graph cannot hold that.
PLAIN_CALLS = 3
# Each keeps memory of its own, and a caller's batches may take any number of shapes.
MAX_GRAPHS = 8


def graphed(method: Method) -> Method:
    """For a module's method from tensors to a tensor. It may change the module's tensors, in place.

    A replay runs no Python, so the method must depend on nothing else that changes.
    """
    # Kept outside the module, which could otherwise be neither copied nor saved.
    graphs: WeakKeyDictionary[nn.Module, defaultdict[Any, _Graph]] = WeakKeyDictionary()

    @functools.wraps(method)
    def call(module: nn.Module, *inputs: Tensor) -> Tensor:
        if not (inputs[0].is_cuda and _allowed()):
            return method(module, *inputs)
        # An optimiser moves the weights when it joins them.
        key = (*(tensor.shape for tensor in inputs), *(weights.data_ptr() for weights in module.parameters()))
        known = graphs.setdefault(module, defaultdict(_Graph))
        if key not in known and len(known) >= MAX_GRAPHS:
            return method(module, *inputs)
        with torch.cuda.device(inputs[0].device):
            return known[key].run(method, module, inputs)

    return cast(Method, call)


def _allowed() -> bool:
    return ranks.count() == 1 and not (selection.is_traced() or torch.cuda.is_current_stream_capturing())


class _Graph:
    def __init__(self) -> None:
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def run(self, method: Callable[..., Tensor], module: nn.Module, inputs: Sequence[Tensor]) -> Tensor:
        self._calls += 1
        if self._calls <= PLAIN_CALLS:
            return method(module, *inputs)
        if self._graph is None:
            self._graph = self._capture(method, module, inputs)
        for held, given in zip(self._inputs, inputs, strict=True):
            held.copy_(given)
        self._graph.replay()
        return self._output.clone()

    def _capture(
        self, method: Callable[..., Tensor], module: nn.Module, inputs: Sequence[Tensor]
    ) -> torch.cuda.CUDAGraph:
        # Graphs share their generators' counters, which could not be written outside `inference_mode`.
        with torch.inference_mode(False), torch.no_grad():
            self._inputs, graph = [tensor.clone() for tensor in inputs], torch.cuda.CUDAGraph()
            for part in module.modules():
                if isinstance(part, Randomness):
                    graph.register_generator_state(part.generator)
            # The caller's other threads may go on using the card.
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._output = method(module, *self._inputs)
        return graph

"""A stand-in for a CUDA graph: it repeats the captured operations on the same memory, and runs no Python."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.replays = 0
        self._operations, self._generators, self._overwritten = [], [], []

    def register_generator_state(self, generator):
        self._generators.append(generator)

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a graph cannot read a value"
        assert self._generators or not kwargs.get("generator"), "a graph must be told of its generators"
        given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
        for argument in operation._schema.arguments:
            if argument.is_write:
                self._overwritten += [(each, each.clone()) for each in tree_leaves(given[argument.name])]
        result = operation(*args, **kwargs)
        # `to` and `reshape` count as views even when they copy.
        if not (operation.is_view and tree_leaves(result)[0].untyped_storage() is args[0].untyped_storage()):
            self._operations.append((operation, args, kwargs, result))
        return result

    @contextlib.contextmanager
    def capturing(self, capture_error_mode):
        """A capture runs nothing, so what it changed is put back."""
        states = [generator.get_state() for generator in self._generators]
        with self:
            yield
        with torch.no_grad():
            for tensor, before in reversed(self._overwritten):
                tensor.copy_(before)
        for generator, state in zip(self._generators, states, strict=True):
            generator.set_state(state)

    def replay(self):
        self.replays += 1
        with torch.no_grad(), torch._C.DisableTorchFunction():
            for operation, args, kwargs, held in self._operations:
                for old, new in zip(tree_leaves(held), tree_leaves(operation(*args, **kwargs)), strict=True):
                    if old is not new:
                        old.copy_(new)

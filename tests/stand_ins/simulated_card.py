"""A stand-in for a GPU. Its tensors lie on the CPU, but say that they do not, and obey a card's rules.

It finds tensors on the wrong device, and counts the operations that would make the host wait.
It says nothing of CUDA's own kernels, streams or speed.
"""

import contextlib
import traceback
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from simulated_graph import Graph
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from cig_robot.ops import selection

CARD = torch.device("cuda", 0)
_PROPERTIES = {torch.Tensor.device: CARD, torch.Tensor.is_cpu: False, torch.Tensor.is_cuda: True}
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal"}
_SHAPED_BY_VALUES = {"nonzero", "masked_select", "unique"}
_INDEXING = {"__getitem__", "__setitem__"}
_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "grad"}
_HostGenerator = torch.Generator


class _Generator(_HostGenerator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.place = torch.device(device)

    device = property(lambda self: self.place)


def _tensors(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def _on_card(tensor):
    return getattr(tensor.untyped_storage(), "on_card", False)


def _names_card(device):
    return torch.device(device).type == "cuda"


class Card(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        # By the name of the source file that caused them.
        self.waits = Counter()
        self.graphs = []

    def new_graph(self):
        self.graphs.append(Graph())
        return self.graphs[-1]

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        inputs = _tensors((args, kwargs))
        placed = [tensor for tensor in inputs if _on_card(tensor)]
        if name == "__get__":
            known = placed and function.__self__ in _PROPERTIES
            return _PROPERTIES[function.__self__] if known else function(*args)
        if name in ("to", "cpu"):
            return self._move(args[0], ("cpu",) if name == "cpu" else args[1:], kwargs)
        if kwargs.get("device") is not None:
            to_card, kwargs["device"] = _names_card(kwargs["device"]), "cpu"
            if name == "as_tensor":
                return self._move(function(*args, **kwargs), (CARD if to_card else "cpu",), {})
        else:
            to_card = bool(placed)
            if placed:
                self._check(name, args, kwargs, inputs)
        if generator := kwargs.get("generator"):
            assert _names_card(generator.device) == to_card, f"{name} has another device's generator"
        result = function(*args, **kwargs)
        if to_card and name != "copy_":
            for tensor in _tensors(result):
                if all(tensor.untyped_storage() is not given.untyped_storage() for given in inputs):
                    tensor.untyped_storage().on_card = True
        return result

    def _check(self, name, args, kwargs, inputs):
        assert name not in ("numpy", "__array__") or kwargs.get("force"), "NumPy cannot read a card"
        indices = _tensors(args[1]) if name in _INDEXING else []
        masked = any(index.dtype == torch.bool for index in indices)
        download = name == "numpy" or (name == "copy_" and not _on_card(args[0]))
        if masked or download or name in _READS | _SHAPED_BY_VALUES:
            self._wait()
        if name in _MAY_MIX:
            return
        changed = name in _INDEXING or name.startswith("__i") or (name.endswith("_") and name[-2] != "_")
        assert not changed or all(map(_on_card, _tensors(args[0]))), f"{name} of a CPU tensor, from a card"
        # A card takes indices and single values from the host. Indexed assignment copies as well.
        hosted = [] if name in _INDEXING else [tensor for tensor in inputs if not _on_card(tensor)]
        assert not any(tensor.ndim for tensor in hosted), f"{name} has tensors on two devices"

    def _move(self, tensor, args, kwargs):
        copy = kwargs.pop("copy", False)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        to_card = _on_card(tensor) if device is None else device.type == "cuda"
        if args and isinstance(args[0], torch.Tensor):
            to_card = _on_card(args[0])
        if _on_card(tensor) and not to_card:
            self._wait()
        result = tensor.to(dtype or tensor.dtype, copy=copy or to_card != _on_card(tensor))
        result.untyped_storage().on_card = to_card
        return result

    def _wait(self):
        files = (Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(None))
        self.waits[next((file.name for file in files if {"cig_robot", "cig_envs"} & {*file.parts}), "")] += 1


@contextlib.contextmanager
def simulated_card():
    with pytest.MonkeyPatch.context() as patch, Card() as card, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ops.score uses the much slower PyTorch reference")
        for kernel in ("uses_cuda_kernel", "uses_hopper_kernel"):
            patch.setattr(selection, kernel, lambda _: False)
        patch.setattr(torch, "Generator", _Generator)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "current_device", lambda: 0)
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "_lazy_init", lambda: None)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**34))
        patch.setattr(torch.cuda, "device", contextlib.nullcontext)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        # Torch's own optimisers ask the real driver for it.
        patch.setattr(
            torch.accelerator, "current_stream", lambda: SimpleNamespace(is_capturing=lambda: False)
        )
        patch.setattr(torch.cuda, "CUDAGraph", card.new_graph)
        patch.setattr(torch.cuda, "graph", Graph.capturing)
        yield card

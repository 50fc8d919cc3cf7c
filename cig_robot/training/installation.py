"""What this install is made of, and what it would run on."""

import platform
from importlib.metadata import version

import torch

from cig_robot import ops
from cig_robot.training.setup import choose_device


def describe_installation() -> dict[str, str]:
    device = choose_device("auto")
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    built = {
        name.replace("_", " "): ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
        for name, value in ops.build_info().items()
    }
    return {
        "cig-robot": version("cig-robot"),
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "numpy", "mujoco", "gymnasium")},
        "device": f"{device} ({hardware})",
        "threads": str(torch.get_num_threads()),
        "kernel": ops.kernel_name(device),
        **{name: str(value or "none") for name, value in built.items()},
    }

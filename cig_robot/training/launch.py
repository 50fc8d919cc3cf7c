"""Join the other processes that torchrun has started."""

import atexit
import logging
import os

import torch
import torch.distributed as dist

from cig_robot.errors import InputError
from cig_robot.training.setup import choose_device


def join_ranks(device_name: str) -> None:
    """Does nothing outside torchrun, or where the caller has made a process group already."""
    if not (dist.is_available() and dist.is_torchelastic_launched()) or dist.is_initialized():
        return
    device = choose_device(device_name)
    if device.type == "cuda":
        if ":" in device_name:
            raise InputError("Under torchrun each process takes a GPU of its own. Use --device cuda.")
        torch.cuda.set_device(choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(_leave)
    if dist.get_rank() > 0:
        # The first rank says the same things.
        logging.getLogger("cig_robot").setLevel(logging.ERROR)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()

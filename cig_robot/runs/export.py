"""A run's policy as an ONNX file."""

import contextlib
import importlib.util
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from cig_robot.errors import InputError
from cig_robot.models.actor_critic import Policy
from cig_robot.runs.files import replacing
from cig_robot.runs.policy import load_policy
from cig_robot.saved.run import PathLike, SavedRun

OPSET = 18


class _FromValues(nn.Module):
    """The policy behind one flat input, which is what a robot's control loop can fill."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, values: Tensor) -> Tensor:
        return self.policy(self.policy.observations.from_values(values))


def export_policy(run: PathLike, out: PathLike | None = None, *, best: bool = False) -> Path:
    """Write the most likely action as a function of the raw observation, and return the file's path.

    By default that is policy.onnx, or best.onnx, in the run's folder.
    """
    saved = SavedRun(run)
    path = saved.path / ("best.onnx" if best else "policy.onnx") if out is None else Path(out).expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"--out must name an .onnx file, not {path}.")
    if importlib.util.find_spec("onnxscript") is None:
        raise InputError("Exporting needs a missing extra: pip install 'cig-robot[export]'")
    policy = load_policy(saved, best=best)
    interface, names = policy.interface, policy.network.observations.value_names()
    # Names of the environment's own may not cover channels that a wrapper added.
    if interface.observation_names and len(interface.observation_names) == len(names):
        names = interface.observation_names

    with _quiet_exporter():
        program = torch.onnx.export(
            _FromValues(policy.network).eval(),
            (torch.zeros(2, len(names)),),
            input_names=["observation"],
            output_names=["action"],
            dynamic_shapes=({0: torch.export.Dim("batch")},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of this machine.
    metadata = {
        "env": saved.settings.env_name,
        "observation_names": json.dumps(names),
        "control_period": json.dumps(interface.control_period),
    }
    for key, value in metadata.items():
        model.metadata_props.add(key=key, value=value)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(model.SerializeToString())
    return path


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns about its own deprecations, and about libraries that a policy does not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)

"""Times `ops.score` beside the textbook formulas in eager and compiled PyTorch.

python benchmarks/kernels.py                      # every shape; writes results/kernels-<device>.json
python benchmarks/kernels.py --quick              # one shape; writes nothing unless --out is given
python benchmarks/kernels.py --shape 10,4096,64 --resolution 1 --dtype bfloat16
"""

import argparse
import itertools
import json
import math
import platform
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from cig_robot import ops

Shape = tuple[int, int, int]  # K, B, D
Scorer = Callable[[Tensor, Tensor, Tensor, str, float], tuple[Tensor, ...]]

SHAPES: dict[str, list[Shape]] = {
    "cpu": [(5, 8192, 48), (5, 64, 48), (5, 65536, 48), (10, 8192, 48), (5, 8192, 3), (5, 512, 1021)],
    "cuda": [
        (5, 131072, 48),
        (5, 4096, 48),
        (5, 1048576, 48),
        (10, 131072, 48),
        (5, 131072, 3),
        (5, 8192, 1021),
    ],
}
# Calls rotate through copies of the input that together outgrow a cache, unless the input is tiny.
ROTATION_BYTES, MAX_COPIES = 256 * 2**20, 64
ROUNDS = 7


def textbook(
    mean: Tensor, log_var: Tensor, alpha: Tensor, estimator: str, resolution: float
) -> tuple[Tensor, ...]:
    """What one would write for speed, with no care for cancellation."""
    mean, log_var = mean.float(), log_var.float()
    variance = log_var.exp()
    if resolution:
        variance = variance + resolution
        log_var = variance.log()
    log_det = log_var.sum(-1)
    members, _, channels = mean.shape
    if estimator == "moment":
        spread = (mean - mean.mean(0)).square().mean(0)  # Tensor.var is far slower along this dimension.
        novelty = ((spread + variance.mean(0)).log().sum(-1) - log_det.mean(0)) / 2
    else:
        squares = (mean[:, None] - mean).square()
        if estimator == "kl":
            distance = (
                ((squares + variance[:, None]) / variance).sum(-1) + log_det - log_det[:, None] - channels
            ) / 2
        else:
            pooled = (variance[:, None] + variance) / 2
            distance = torch.add(pooled.log(), squares / pooled, alpha=0.25).sum(-1) / 2
            distance = distance - (log_det[:, None] + log_det) / 4
        novelty = math.log(members) - (-distance).logsumexp(1).mean(0)
    entropy = (log_det.mean(0) + channels * math.log(2 * math.pi * math.e)) / 2
    gate = torch.sigmoid(alpha - entropy)
    return novelty, entropy, gate, novelty * gate


def fused(
    mean: Tensor, log_var: Tensor, alpha: Tensor, estimator: str, resolution: float
) -> tuple[Tensor, ...]:
    return ops.score(mean, log_var, alpha, estimator, resolution=resolution)


def seconds_per_call(call: Callable[[], object], calls: int, options: argparse.Namespace) -> float:
    """Includes Python's share, and on a card the wait for the last call."""
    clock = time.thread_time if options.thread_time else time.perf_counter
    wait = torch.cuda.synchronize if options.device == "cuda" else lambda: None
    wait()
    start = clock()
    for _ in range(calls):
        call()
    wait()
    return (clock() - start) / calls


def microseconds(
    contenders: dict[str, Callable[[], object]], options: argparse.Namespace
) -> dict[str, float]:
    """Medians over rounds in which the contenders take turns, so that they share any disturbance."""
    calls = {name: math.ceil(0.05 / seconds_per_call(call, 2, options)) for name, call in contenders.items()}
    rounds = [
        {name: seconds_per_call(call, calls[name], options) for name, call in contenders.items()}
        for _ in range(ROUNDS)
    ]
    return {name: round(1e6 * statistics.median(times[name] for times in rounds), 1) for name in contenders}


def measure(shape: Shape, estimator: str, options: argparse.Namespace) -> dict[str, Any]:
    torch.manual_seed(0)
    inputs = torch.randn(2, *shape, device=options.device).mul_(0.2).to(getattr(torch, options.dtype))
    # Rows from both ends are checked. Alpha is their entropy, so the gate is open and sensitive.
    checked = [*range(min(shape[1], 64)), -1]
    mean, log_var = inputs[:, :, checked].double()
    alpha = ops.reference.score(mean, log_var, 0.0, resolution=options.resolution).entropy.mean().float()
    expected = torch.stack(
        ops.reference.score(mean, log_var, alpha, estimator, resolution=options.resolution)
    )

    torch.compiler.reset()
    scorers: dict[str, Scorer] = {
        "kernel": fused,
        "eager": textbook,
        "compiled": torch.compile(textbook, fullgraph=True, dynamic=False),
    }
    count = min(MAX_COPIES, math.ceil(ROTATION_BYTES / inputs.nbytes))
    copies = [inputs.clone() for _ in range(count)]
    rotation = itertools.cycle([copy.unbind() for copy in copies])

    def bind(scorer: Scorer) -> Callable[[], tuple[Tensor, ...]]:
        def call() -> tuple[Tensor, ...]:
            mean, log_var = next(rotation)
            return scorer(mean, log_var, alpha, estimator, options.resolution)

        return call

    contenders: dict[str, Callable[[], Any]] = {name: bind(scorer) for name, scorer in scorers.items()}
    for name, call in contenders.items():
        rtol, atol = (1e-4, 1e-9) if name == "kernel" else (1e-2, 1e-4)
        torch.testing.assert_close(torch.stack(call())[:, checked].double(), expected, rtol=rtol, atol=atol)
    contenders["read"] = lambda: [tensor.sum() for tensor in next(rotation)]
    return {"shape": list(shape), "estimator": estimator, "microseconds": microseconds(contenders, options)}


def hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def shape_of(text: str) -> Shape:
    members, rows, channels = map(int, text.split(","))
    return members, rows, channels


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=SHAPES, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--quick", action="store_true", help="time only the first shape")
    parser.add_argument("--shape", type=shape_of, action="append", metavar="K,B,D", help="may be repeated")
    parser.add_argument("--estimator", choices=ops.ESTIMATORS, action="append", help="may be repeated")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("--resolution", type=float, default=0.0)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument(
        "--thread-time", action="store_true", help="one thread's CPU time, for a busy machine"
    )
    parser.add_argument("--out", type=Path, help="the data file")
    options = parser.parse_args()
    if options.thread_time and options.device != "cpu":
        parser.error("--thread-time needs --device cpu")
    is_standard = options.dtype == "float32" and not (
        options.quick or options.shape or options.estimator or options.resolution
    )
    if options.out is None and is_standard:
        options.out = Path(__file__).parent / "results" / f"kernels-{options.device}.json"
    return options


def main() -> None:
    options = parse_options()
    torch.set_num_threads(1 if options.thread_time else options.threads)
    setting = {
        "command": " ".join(["python", "benchmarks/kernels.py", *sys.argv[1:]]),
        "hardware": hardware(options.device),
        "kernel": ops.kernel_name(options.device),
        "torch": torch.__version__,
        "threads": torch.get_num_threads(),
        "dtype": options.dtype,
        "resolution": options.resolution,
    }
    print(", ".join(f"{name}: {value}" for name, value in setting.items()))
    print("Microseconds a call. `read` only sums the inputs. In brackets: times as long as the kernel.")
    results = []
    shapes = options.shape or SHAPES[options.device][: 1 if options.quick else None]
    for shape, estimator in itertools.product(shapes, options.estimator or ops.ESTIMATORS):
        results.append(measure(shape, estimator, options))
        times = results[-1]["microseconds"]
        columns = (f"{name} {value:9.1f} ({value / times['kernel']:5.2f})" for name, value in times.items())
        print(f"{shape!s:18} {estimator:13}", *columns, sep="  ", flush=True)
    if options.out:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        options.out.write_text(json.dumps(setting | {"results": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()

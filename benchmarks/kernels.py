"""Times `ops.score` beside the textbook formulas in eager and compiled PyTorch, and prints Markdown tables.

python benchmarks/kernels.py            # the whole sweep; writes results/kernels-<device>.json and .png
python benchmarks/kernels.py --quick    # one shape; writes nothing unless --out is given
python benchmarks/kernels.py --shape 10,4096,64 --resolution 1 --weighted --dtype bfloat16
"""

import argparse
import sys
import time
from dataclasses import asdict
from pathlib import Path

import torch

from cig_robot import ops
from cig_robot.ops import selection
from kernel_sweep import cases, measure, report, timing
from reporting import RESULTS, processor, write_results

Shape = tuple[int, int, int]  # K, B, D


def shape_of(text: str) -> Shape:
    members, rows, channels = map(int, text.split(","))
    return members, rows, channels


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="by default, each one that has a kernel")
    parser.add_argument("--estimator", choices=ops.ESTIMATORS, action="append", help="may be repeated")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for the data and the plot")
    instead = parser.add_argument_group("instead of the sweep")
    instead.add_argument("--quick", action="store_true", help="only the first shape")
    instead.add_argument("--shape", type=shape_of, action="append", metavar="K,B,D", help="may be repeated")
    instead.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    instead.add_argument("--resolution", type=float, default=0.0)
    instead.add_argument("--weighted", action="store_true", help="with channel weights")
    instead.add_argument("--spread", type=float, default=cases.Case.spread, help="between members")
    options = parser.parse_args()

    options.sweep = not (options.quick or options.shape)
    changed = options.resolution or options.weighted or options.spread != cases.Case.spread
    if options.sweep and (changed or options.dtype != "float32"):
        parser.error("--dtype, --resolution, --weighted and --spread need --shape or --quick")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a card")
    if options.out is None and options.sweep and not options.estimator:
        options.out = RESULTS
    return options


def chosen_cases(device: str, options: argparse.Namespace) -> list[cases.Case]:
    if options.sweep:
        return cases.standard(device)
    main = cases.headline(device)
    shapes: list[Shape] = options.shape or [(main.members, main.rows, main.channels)]
    return [
        cases.Case(*shape, options.dtype, options.resolution, options.weighted, options.spread, compiled=True)
        for shape in shapes
    ]


def run(device: str, options: argparse.Namespace) -> None:
    clock = timing.after_the_card if device == "cuda" else time.perf_counter
    results: list[measure.Result] = []
    for case in chosen_cases(device, options):
        print(f"timing {case}", file=sys.stderr)
        results += measure.measure(case, options.estimator or ops.ESTIMATORS, device, clock)
    bandwidths = [result.read_gigabytes_per_second for result in results]
    setting = {
        "command": " ".join(["python", "benchmarks/kernels.py", *sys.argv[1:]]),
        "hardware": torch.cuda.get_device_name() if device == "cuda" else processor(),
        "kernel": ops.kernel_name(device),
        "torch": torch.__version__,
        "threads": torch.get_num_threads(),
        "read_gigabytes_per_second": [min(bandwidths), max(bandwidths)],
    }
    print(
        ", ".join(f"{name}: {value}" for name, value in setting.items()), report.markdown(results), sep="\n\n"
    )

    if options.out:
        write_results(f"kernels-{device}", setting | {"results": list(map(asdict, results))}, options.out)
        if options.sweep:
            title = f"ops.score: {setting['kernel']} on {setting['hardware']}"
            report.plot(results, title, options.out / f"kernels-{device}.png")


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    with_card = torch.cuda.is_available()
    for device in [options.device] if options.device else ["cpu", "cuda"] if with_card else ["cpu"]:
        if ops.kernel_name(device) == "reference":
            print(f"not timing {device}: {selection.why_no_kernel(torch.device(device))}", file=sys.stderr)
        else:
            run(device, options)


if __name__ == "__main__":
    main()

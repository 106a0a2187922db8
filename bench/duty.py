#!/usr/bin/env python3
"""Measure what --gpu-duty does on an NVIDIA card, by the driver's count of busy time and not by the governor's.

    bench/duty.py llama3-8b.gguf --duties 100 50

Each row is one run of `vkserve bench`. Utilisation and power are the means of nvidia-smi's samples during the timed
repetitions, which are the end of the run. Needs the standard library only.
"""

import argparse
import json
import statistics
import subprocess
import threading
import time
from pathlib import Path

WORKLOADS = {"decode": "-p 0 -n 512 -r 8", "prefill": "-p 2048 -n 0 -r 80"}
MARGIN = 1.5  # seconds; the driver averages over up to one, and the program takes a moment to exit


def measure(command: list[str], gpu: int) -> tuple[float, float, float]:
    """Return tokens a second, utilisation in percent, and watts."""
    query = f"nvidia-smi -i {gpu} --query-gpu=utilization.gpu,power.draw --format=csv,noheader,nounits -lms 100"
    samples: list[tuple[float, str]] = []
    with subprocess.Popen(query.split(), stdout=subprocess.PIPE, text=True) as monitor:
        reader = threading.Thread(target=lambda: samples.extend((time.monotonic(), x) for x in monitor.stdout or []))
        reader.start()
        try:
            report = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
            end = time.monotonic()
        finally:
            monitor.terminate()
            reader.join()
    (result,) = json.loads(report)["results"]
    start = end - sum(result["seconds"])
    timed = [line.split(",") for when, line in samples if start + MARGIN < when < end - MARGIN]
    if not timed:
        raise SystemExit("the run was too short for nvidia-smi to see; use a larger model")
    utilisation, watts = (statistics.fmean(map(float, column)) for column in zip(*timed, strict=True))
    return result["tokens_per_second"], utilisation, watts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--duties", nargs="+", default=["100", "50"], metavar="PERCENT")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--vkserve", default=str(Path(__file__).resolve().parent.parent / "build/vkserve"))
    parser.add_argument("--gpu", type=int, default=0, help="nvidia-smi's number for the card that vkserve chooses")
    args = parser.parse_args()

    print("| Work | Duty | Tokens/s | Utilisation | Power |\n|---|---|---|---|---|")
    for name in args.workloads:
        for duty in args.duties:
            command = [args.vkserve, "bench", "-m", args.model, "--json", "--gpu-duty", duty, *WORKLOADS[name].split()]
            speed, utilisation, watts = measure(command, args.gpu)
            print(f"| {name} | {duty} | {speed:,.0f} | {utilisation:.0f}% | {watts:.0f} W |", flush=True)


if __name__ == "__main__":
    main()

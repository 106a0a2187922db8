#!/usr/bin/env python3
"""Draw race.svg and curve.svg from the JSON that bench/race.py wrote, and print its tables again.

bench/race_chart.py race/race.json docs
"""

import argparse
from pathlib import Path

from racing import chart, report
from racing.results import Results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path, help="for the charts")
    args = parser.parse_args()
    results = Results.load(args.results)
    chart.write_all(results, args.folder)
    print(report.markdown(results), end="")


if __name__ == "__main__":
    main()

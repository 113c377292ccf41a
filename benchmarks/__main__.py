"""Measure aggaware against its goals. A run at full scale writes docs/benchmarks.md."""

import argparse
import os
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import CHECKOUT
from benchmarks.workspace import Workspace

PARTS = {
    "rewrite": "rewrite_time.measure",
    "startup": "startup.measure",
    "hooks": "hooks.measure",
    "dashboard": "dashboard.on_duckdb",
    "postgres": "dashboard.on_postgres",
    "sketches": "sketches.measure",
    "overhead": "overhead.measure",
    "refresh": "refresh.measure",
    "interfaces": "interfaces.measure",
    "service": "service_load.measure",
    "advisor": "advisor.measure",
    "tpc": "standard_queries.measure",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all of them")
    parser.add_argument("--scale", type=float, default=1, help="such as 0.01, for a quick look")
    parser.add_argument(
        "--work",
        type=Path,
        default=CHECKOUT / "target" / "benchmarks",
        help="where data sets and tools are kept, about 12 GB (default: target/benchmarks)",
    )
    args = parser.parse_args()
    workspace = Workspace(args.work.resolve(), args.scale)
    missed = False
    for part in args.part or PARTS:
        print(f"## {part}\n", flush=True)
        # What the router remembers from an earlier run would hide the cost of a first query.
        os.environ["AGGAWARE_CACHE_DIR"] = str(workspace.scratch("cache"))
        module, function = PARTS[part].split(".")
        report = getattr(import_module(f"benchmarks.{module}"), function)(workspace)
        print(report.markdown() + "\n", flush=True)
        if workspace.scale == 1:
            report.publish(part)
        missed |= any(figure.met is False for figure in report.figures)
    return int(missed and workspace.scale == 1)


if __name__ == "__main__":
    sys.exit(main())

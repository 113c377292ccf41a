"""A whole process that rewrites one query, and the loading of a large catalog."""

import sys
from pathlib import Path
from statistics import median

from benchmarks import CHECKOUT, many_rollups
from benchmarks.report import Report, at_most, duration
from benchmarks.timing import children_cpu, medians
from benchmarks.workspace import Workspace, program, run
from dbt_aggaware.catalog.storage import save_catalog

QUERY = many_rollups.numbered(many_rollups.SHAPES["monthly trend"], 0)


def measure(workspace: Workspace) -> Report:
    command = (program("aggaware"), "rewrite", "--catalog", _catalog_file(workspace, 100), QUERY)
    assert "rollup_" in run(*command)
    ours, least = medians(
        lambda: run(*command),
        lambda: run(sys.executable, "-c", "import sqlglot"),
        rounds=15,
        clock=children_cpu,
    )
    script, large = CHECKOUT / "benchmarks/scripts/load_catalog.py", _catalog_file(workspace, 1000)
    loads = [map(float, run(sys.executable, script, large, QUERY).split()) for _ in range(5)]
    seconds, megabytes = map(median, zip(*loads, strict=True))
    note = f"{duration(ours)} against {duration(least)}"
    return Report(
        [
            at_most(
                "`aggaware rewrite --catalog` against `import sqlglot`", ours / least, 2, "x", note
            ),
            at_most("Loading 1,000 rollups and a first rewrite", seconds, 0.5, " s"),
            at_most("Peak memory of that process", megabytes, 150, " MB"),
        ]
    )


def _catalog_file(workspace: Workspace, rollups: int) -> Path:
    path = workspace.scratch(f"catalog-{rollups}.json")
    save_catalog(many_rollups.catalog(rollups), path)
    return path

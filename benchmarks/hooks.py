"""What the package adds to `dbt run` on a large project."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from benchmarks import projects
from benchmarks.report import Figure, Report, at_most, duration, short
from benchmarks.workspace import Workspace
from dbt_projects import DbtProject

ROLLUPS = 10


def measure(workspace: Workspace) -> Report:
    size = max(workspace.scaled(2000), 4 * ROLLUPS)
    plain_seconds, seconds, added = _side_by_side(workspace, size)
    hooks, whole = _hooks_and_whole(workspace.folder / "project")
    *_, few = _side_by_side(workspace, 2 * ROLLUPS)
    note = f"{duration(plain_seconds)} to {duration(seconds)}"
    return Report(
        [
            at_most(
                f"The hooks' share of `dbt run` of {size:,} models",
                100 * hooks / whole,
                5,
                "%",
                f"{duration(hooks)} of {duration(whole)}",
            ),
            Figure(
                "CPU time that the package adds in all",
                f"{short(100 * (seconds / plain_seconds - 1))}% ({note})",
            ),
            Figure(
                "Warehouse queries added",
                f"{added} at {size:,} models, and {few} at {2 * ROLLUPS}",
                "none for an unrelated model",
                added - few < (size - 2 * ROLLUPS) / 100,
            ),
        ]
    )


def _side_by_side(workspace: Workspace, size: int) -> tuple[float, float, int]:
    """CPU seconds without the package and with it, and the queries that it adds.

    The two run at once, since the machine's speed drifts by more than they differ.
    """
    pair = [_project(workspace, size, installed=installed) for installed in (False, True)]
    commands = (project.command("run", "--log-file-max-bytes", "0") for project in pair)
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    seconds = []
    for process in processes:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, process.args
        seconds.append(usage.ru_utime + usage.ru_stime)
    logs = ((project.directory / "logs" / "dbt.log").read_text() for project in pair)
    without, installed = (log.count("SQL status:") for log in logs)
    return seconds[0], seconds[1], installed - without


def _hooks_and_whole(project: Path) -> tuple[float, float]:
    """Seconds, as dbt reports them for its last run."""
    run = json.loads((project / "target" / "run_results.json").read_text())
    hooks = [each for each in run["results"] if each["unique_id"].startswith("operation.aggaware.")]
    assert len(hooks) == 2
    return sum(hook["execution_time"] for hook in hooks), run["elapsed_time"]


def _project(workspace: Workspace, size: int, *, installed: bool) -> DbtProject:
    """Ten of the models are rollups of ten others. It is parsed, as after any earlier command."""
    project = DbtProject(workspace.scratch("project" if installed else "plain"))
    if not installed:
        shutil.rmtree(project.directory / "dbt_packages")
    base = "select n % 7 as kind, n as amount from range(100) numbers(n)"
    project.write({f"models/base_{n}.sql": base for n in range(size - ROLLUPS)})
    for n in range(ROLLUPS):
        rollup = (
            "{{ config(meta={'materialized_query': true}) }}"
            f"select kind, sum(amount) as amount from {{{{ ref('base_{n}') }}}} group by 1"
        )
        project.write({f"models/rollup_{n}.sql": rollup})
    projects.dbt(project, "parse")
    return project

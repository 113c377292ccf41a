"""What the package adds to `dbt run` on a large project."""

import shutil

from benchmarks import projects
from benchmarks.report import Figure, Report, at_most, duration
from benchmarks.timing import children_cpu, timed
from benchmarks.workspace import Workspace
from dbt_projects import DbtProject

ROLLUPS = 10


def measure(workspace: Workspace) -> Report:
    size = max(workspace.scaled(2000), 4 * ROLLUPS)
    seconds, queries = _run(workspace, size, installed=True)
    plain_seconds, plain_queries = _run(workspace, size, installed=False)
    few = _run(workspace, 2 * ROLLUPS, installed=True)[1]
    few -= _run(workspace, 2 * ROLLUPS, installed=False)[1]
    added = queries - plain_queries
    note = f"{duration(plain_seconds)} to {duration(seconds)}"
    return Report(
        [
            at_most(
                f"CPU time added to `dbt run` of {size:,} models",
                100 * (seconds / plain_seconds - 1),
                5,
                "%",
                note,
            ),
            Figure(
                "Warehouse queries added",
                f"{added} at {size:,} models, and {few} at {2 * ROLLUPS}",
                "none for an unrelated model",
                added - few < (size - 2 * ROLLUPS) / 100,
            ),
        ]
    )


def _run(workspace: Workspace, size: int, *, installed: bool) -> tuple[float, int]:
    """The CPU seconds and the queries of one run. Ten of the models are rollups of ten others."""
    project = DbtProject(workspace.scratch("project"))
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
    seconds = timed(
        lambda: projects.dbt(project, "run", "--log-file-max-bytes", "0"), clock=children_cpu
    )
    log = (project.directory / "logs" / "dbt.log").read_text()
    return seconds, log.count("SQL status:")

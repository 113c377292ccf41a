"""One small query and one large, through each way of calling aggaware."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection

from benchmarks import projects
from benchmarks.report import Figure, Report, duration, table
from benchmarks.timing import medians, unseen
from benchmarks.workspace import Workspace, program, run
from dbt_aggaware import Router
from dbt_projects import DbtProject

Interface = Callable[[str], object]

SMALL = "select l_shipmode, sum(l_quantity) as units from lineitem group by 1"
LARGE = "select l_shipmode, {} from lineitem group by 1".format(
    ", ".join(
        f"sum(case when l_shipdate < date '{1992 + n // 28}-01-{n % 28 + 1:02}'"
        f" then l_quantity end) as c{n}"
        for n in range(200)
    )
)


def measure(workspace: Workspace) -> Report:
    project = projects.tpch_project(workspace, 0.1)
    project.write({"macros/nothing.sql": "{% macro nothing() %}{% endmacro %}"})
    projects.dbt(project, "run")
    catalog = project.directory / "target" / "routing_catalog.json"
    place = ("--project-dir", project.directory, "--profiles-dir", project.directory)
    command = partial(run, program("aggaware"))

    def operation(sql: str) -> str:
        arguments = ("aggaware.rewrite_query", "--args", json.dumps({"sql": sql}))
        return projects.dbt(project, "run-operation", *arguments)

    rows = [
        _timed("`Router.from_catalog(...).rewrite`", Router.from_catalog(catalog).rewrite, 30),
        _timed("`Router.from_project(...).rewrite`", projects.live_router(project).rewrite, 30),
    ]
    with projects.cursors(project) as cursors:

        def execute(sql: str) -> object:
            cursors.routed(sql)
            return cursors.routing.last_rewrite

        rows.append(_timed("A wrapped cursor, running the query too", execute, 30))
    with _posting(project) as post:
        rows.append(_timed("`POST /rewrite`, live", post, 30))
    rows += [
        _timed(
            "`aggaware rewrite --catalog`", partial(command, "rewrite", "--catalog", catalog), 3
        ),
        _timed("`aggaware rewrite`, live", partial(command, "rewrite", *place), 3),
        _timed("`aggaware explain`", partial(command, "explain", *place), 3),
        _timed("`aggaware query`", partial(command, "query", *place), 3, shows="AIR"),
        _timed("`dbt run-operation aggaware.rewrite_query`", operation, 3),
    ]
    nothing, remake = medians(
        lambda: projects.dbt(project, "run-operation", "nothing"),
        lambda: command("catalog", *place),
        rounds=3,
    )
    figures = [
        Figure("`dbt run-operation` of an empty macro", duration(nothing)),
        Figure("`aggaware catalog`", duration(remake)),
    ]
    return Report(figures, [table(["", "one measure", "200 measures"], rows)])


def _timed(name: str, call: Interface, rounds: int, shows: str = "daily_shipments") -> list[str]:
    assert all(shows in str(call(sql)) for sql in (SMALL, LARGE)), f"{name} did not route"
    times = medians(lambda: call(unseen(SMALL)), lambda: call(unseen(LARGE)), rounds=rounds)
    return [name, *map(duration, times)]


@contextmanager
def _posting(project: DbtProject) -> Iterator[Interface]:
    with (
        projects.service(project) as (_, port),
        closing(HTTPConnection("127.0.0.1", port)) as client,
    ):

        def post(sql: str) -> bytes:
            headers = {"Content-Type": "application/json"}
            client.request("POST", "/rewrite", json.dumps({"sql": sql}), headers)
            return client.getresponse().read()

        yield post

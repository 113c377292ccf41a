"""Building a rollup of 60 million rows with the macro, and refreshing it after 1% more."""

from benchmarks import datasets, projects
from benchmarks.report import Figure, Report, duration, faster, short, speed_up
from benchmarks.timing import medians, timed, unseen
from benchmarks.workspace import Workspace
from dbt_projects import DbtProject

DAYS, PRODUCTS = 1000, 100
ROLLUP = {
    "base_view": "events",
    "measures": {
        "revenue": {"aggregate_type": "sum", "sql": "${amount}"},
        "top": {"aggregate_type": "max", "sql": "${amount}"},
    },
    "fields": {
        "events.at_time[date]": "day",
        "events.product_id": "product_id",
        "events.channel": "channel",
        "events.count": "events",
        "events.revenue": "revenue",
        "events.top": "top",
    },
}
BY_HAND = """
    select date_trunc('day', at_time) as day, product_id, channel,
           count(*) as events, sum(amount) as revenue, max(amount) as top
    from {{ source('raw', 'events') }} group by 1, 2, 3"""
QUERY = "select channel, sum(amount) as revenue, count(*) as events from events group by 1"


def measure(workspace: Workspace) -> Report:
    size = workspace.scaled(60_000_000)

    def events(first: int, last: int) -> str:
        return datasets.events_sql(first, last, size // DAYS, PRODUCTS)

    settling = {"event_time": "at_time", "meta": {"view": {"settles_after": "3 days"}}}
    project = projects.events_project(workspace, events(0, size), **settling)
    projects.declare(project, "daily", ROLLUP, materialized="incremental")
    project.write({"models/by_hand.sql": BY_HAND})
    projects.dbt(project, "run", "--select", "daily")

    project.sql(f"insert into events {events(size, size + size // 100)}")
    with projects.cursors(project) as cursors:
        first = timed(lambda: cursors.routed(QUERY))
        assert cursors.checked_rewrite(QUERY).rollups, cursors.routing.last_rewrite.reasons
        base, union = medians(
            lambda: cursors.direct(QUERY), lambda: cursors.routed(unseen(QUERY)), rounds=5
        )
    refresh, whole_refresh = _build(project, "daily")
    by_hand, _ = _build(project, "by_hand")
    kept = "select day, product_id, channel, events, revenue, top from daily order by all"
    assert project.sql(kept) == project.sql("from by_hand order by all")
    rebuild, whole_rebuild = _build(project, "daily", "--full-refresh")
    return Report(
        [
            faster("Refresh against rebuild, the model with its hooks", rebuild, refresh, 10),
            Figure("The same for the whole `dbt run`", speed_up(whole_rebuild, whole_refresh)),
            Figure(
                "The macro's build against a plain model with the same SQL",
                f"{short(rebuild / by_hand)}x ({duration(rebuild)} against {duration(by_hand)})",
            ),
            Figure("A query before the refresh, read from rollup and base", speed_up(base, union)),
            Figure("The first such query after the insert", duration(first)),
        ]
    )


def _build(project: DbtProject, model: str, *flags: str) -> tuple[float, float]:
    """The seconds that the model takes, and that the process does."""
    whole = timed(lambda: projects.dbt(project, "run", "--select", model, *flags))
    return projects.model_seconds(project)[model], whole

"""How many of the TPC-H and TPC-DS queries route, and whether their answers stay the same."""

import re
import shutil
from collections import defaultdict

import duckdb

from benchmarks import datasets
from benchmarks.report import Figure, Report, folded, table
from benchmarks.tpc.rollups import definitions
from benchmarks.workspace import Workspace
from sandbox import Sandbox

SUITES = {"tpch": "TPC-H", "tpcds": "TPC-DS"}


def measure(workspace: Workspace) -> Report:
    report = Report([])
    for suite in SUITES:
        source = datasets.suite(workspace, suite, workspace.scale)
        queries = datasets.standard_queries(source)
        with duckdb.connect(shutil.copy(source, workspace.scratch("suite.duckdb"))) as connection:
            box = Sandbox(connection, "", definitions(suite), scale=1)
            _try_all(report, SUITES[suite], box, queries)
    return report


def _try_all(report: Report, title: str, box: Sandbox, queries: dict[int, str]) -> None:
    """A query that does not pay is tried again with `only`, so that its rewrite is checked too."""
    every_rollup = [rollup.name for rollup in box.catalog.rollups]
    routed, able, wrong = [], [], []
    reasons = defaultdict(list)
    for number, sql in queries.items():
        chosen = box.rewriter.rewrite(sql)
        forced = box.rewriter.rewrite(sql, only=every_rollup, explain=True)
        try:
            if chosen.rollups:
                box.check(sql)
            if forced.rollups and forced.sql != chosen.sql:
                box.check(sql, only=every_rollup)
        except AssertionError as error:
            print(f"{title} {number}: {error}")
            wrong.append(number)
        if chosen.rollups:
            routed.append(number)
        elif forced.rollups:
            able.append(number)
        else:
            reasons[re.sub(r"^\w+: ", "", forced.reasons[0])].append(number)
    report.figures += [
        Figure(f"{title}: queries routed", f"{len(routed)} of {len(queries)}"),
        Figure(f"{title}: routed only when forced, since no rollup saves enough", str(len(able))),
        Figure(f"{title}: wrong answers and errors", str(len(wrong)), "none", not wrong),
    ]
    groups = {"Routed": routed, "Routed only when forced": able, **reasons}
    rows = [(", ".join(map(str, numbers)), why) for why, numbers in groups.items() if numbers]
    summary = f"{title}, query by query, against {len(every_rollup)} rollups"
    report.details.append(folded(summary, table(["queries", "outcome, or the first reason"], rows)))

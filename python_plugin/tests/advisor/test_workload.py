import pytest

from dbt_aggaware.advisor.workload import Query, condense, shape


def test_equal_texts_are_counted_together():
    workload = condense([Query("a"), Query("b", 5), Query("a", 2), Query("a", approximate=True)])
    assert workload.queries == [Query("a", 3), Query("b", 5), Query("a", approximate=True)]
    assert (workload.costs, workload.unit, workload.sampled) == (None, "rows", False)


def test_time_is_preferred_to_bytes_and_a_gap_takes_the_mean():
    workload = condense([Query("a", 2, 8.0, 1.0), Query("b", 3, None, 99.0)])
    assert (workload.costs, workload.unit) == ([8.0, 12.0], "seconds")
    assert condense([Query("a", 2, 0.0, 7.0)]).unit == "bytes"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("where a = 1 and b like 'x%' limit 5", "WHERE a = -2.5 and b like 'y' limit 10"),
        ("where a in (1, 2) /* user 1 */", "where a in ('x') -- user 2"),
        (
            "where t between '2024-02-01' and '2024-02-29'",
            "where t between '2023-05-01' and '2023-06-30'",
        ),
    ],
)
def test_constants_do_not_change_a_shape(one, other):
    assert shape(one) == shape(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("date_trunc('day', t)", "date_trunc('week', t)"),
        ("group by 1", "group by 2"),
        ("t >= '2024-02-01'", "t >= '2024-02-02'"),
        ("t >= '2024-02-01 00:00:00'", "t >= '2024-02-01 10:00:00'"),
        ("t >= '2024-02-01 10:00:00'", "t >= '2024-02-01 10:30:00'"),
        ("select 1", "/* aggaware: approximate */select 1"),
        ("select '--', a", "select '--', b"),
    ],
)
def test_what_decides_the_grain_does(one, other):
    assert shape(one) != shape(other)


def test_a_long_log_keeps_every_shape_and_every_run():
    log = [Query(f"select 1 where a = {n}") for n in range(500)] + [Query("nonsense")]
    workload = condense(log, most=20)
    assert len(workload.queries) <= 20 and not workload.sampled
    assert Query("nonsense") in workload.queries
    assert sum(query.runs for query in workload.queries) == 501


def test_too_many_shapes_are_sampled_in_proportion():
    log = [Query(f"select {kind}{n}") for kind in "aaab" for n in range(300)] + [Query("c", 400)]
    workload = condense(log, most=80)
    assert workload.sampled and len(workload.queries) <= 81
    assert Query("c", 400) in workload.queries
    assert sum(query.runs for query in workload.queries) == 1600
    assert sum(q.runs for q in workload.queries if " b" in q.sql) == pytest.approx(300, abs=20)

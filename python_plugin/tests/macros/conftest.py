import pytest

from dbt_projects import DbtProject


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def shared_project(request, tmp_path_factory):
    """An empty project on each local warehouse, kept for a whole module of tests."""
    on_postgres = request.param == "postgres"
    database = request.getfixturevalue("new_postgres_database")() if on_postgres else None
    return DbtProject(tmp_path_factory.mktemp("project"), database)

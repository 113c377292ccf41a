import pytest

from dbt_projects import DbtProject


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AGGAWARE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def shared_project(request, tmp_path_factory):
    """An empty project on each local warehouse, for a module to build once."""
    on_postgres = request.param == "postgres"
    database = request.getfixturevalue("new_postgres_database")() if on_postgres else None
    return DbtProject(tmp_path_factory.mktemp(request.param), database)


@pytest.fixture
def duckdb_project(tmp_path):
    """For what does not depend on the warehouse."""
    return DbtProject(tmp_path)

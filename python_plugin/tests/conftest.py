"""Fixtures that several folders of tests share."""

import uuid
from contextlib import closing

import pytest

from dbt_projects import DbtProject
from postgres_server import postgres_server, programs
from requirements import require


@pytest.fixture(scope="session")
def postgres():
    """The arguments of `psycopg2.connect` for a server that lasts as long as the tests."""
    require(programs() is not None, "Postgres is not installed")
    with postgres_server() as arguments:
        yield arguments


@pytest.fixture(scope="session")
def new_postgres_database(postgres):
    """A function that makes an empty database and returns the arguments to connect to it."""
    import psycopg2

    def create():
        name = f"test_{uuid.uuid4().hex[:12]}"
        with closing(psycopg2.connect(**postgres)) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"create database {name}")
        return {**postgres, "dbname": name}

    return create


@pytest.fixture
def postgres_database(new_postgres_database):
    return new_postgres_database()


@pytest.fixture(params=["duckdb", "postgres"])
def project(request, tmp_path):
    """An empty dbt project on each local warehouse."""
    on_postgres = request.param == "postgres"
    return DbtProject(
        tmp_path, request.getfixturevalue("postgres_database") if on_postgres else None
    )

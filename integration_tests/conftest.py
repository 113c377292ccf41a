"""One built project for the whole run, on the adapter that `run` names."""

import os
import shutil
import uuid
from contextlib import nullcontext
from pathlib import Path

import pytest
from beds import local_bed
from warehouse import ADAPTER, Warehouse

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp(ADAPTER)
    project = shutil.copytree(HERE / "project", folder / "project")
    package = folder / "aggaware"
    shutil.copytree(HERE.parent / "macros", package / "macros")
    shutil.copy(HERE.parent / "dbt_project.yml", package)

    is_real = any(name.startswith(f"AGGAWARE_TEST_{ADAPTER.upper()}_") for name in os.environ)
    schema = f"aggaware_test_{uuid.uuid4().hex[:8]}"
    with nullcontext({}) if is_real else local_bed(ADAPTER, folder) as variables:
        os.environ.update(
            variables,
            AGGAWARE_TEST_FOLDER=str(folder),
            AGGAWARE_TEST_SCHEMA=schema,
            AGGAWARE_CACHE_DIR=str(folder / "cache"),
            DBT_PROJECT_DIR=str(project),
            DBT_PROFILES_DIR=str(project),
            DBT_TARGET=f"{ADAPTER}_account" if is_real else ADAPTER,
        )
        built = Warehouse(project, schema, is_real)
        try:
            built.dbt("deps")
            built.dbt("build")
            yield built
        finally:
            if is_real:
                built.run(f"drop schema if exists {schema} cascade")

"""For tests that need a program which pip cannot install."""

import os

import pytest


def require(present, reason):
    """Skip with `reason` unless `present`. CI installs everything, so there it is a failure."""
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)

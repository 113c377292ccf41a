"""Gives macros a way to call Python, as `modules.aggaware`. Every dbt command imports this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

from dbt.context import base
from dbt.plugins.manager import dbtPlugin

from dbt_aggaware.compiled_macros import keep_macros_compiled


def _on_demand(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(import_module("dbt_aggaware.in_dbt"), name)(*arguments)


def _swap_config(config: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Give the running model these settings, and return those that it had."""
    own = {name: config.get(name) for name in settings}
    for name, value in settings.items():
        config.model.config[name] = value
    return own


_NAMES = ("suspend_catalog", "write_catalog", "reads_only", "rewrite")
_FUNCTIONS = {name: _on_demand(name) for name in _NAMES} | {"swap_config": _swap_config}


class AggawarePlugin(dbtPlugin):
    def initialize(self) -> None:
        keep_macros_compiled()
        # dbt has no public way to add to the context of macros.
        standard = base.get_context_modules
        if "aggaware" not in standard():
            base.get_context_modules = lambda: {**standard(), "aggaware": _FUNCTIONS}

"""Loading the users' own metrics."""

import importlib
import runpy
from collections.abc import Iterable
from pathlib import Path

from evaljob.errors import InputError


def load_plugins(plugins: Iterable[str]) -> list[str]:
    """Run the files and import the modules that register metrics. Returns their sources."""
    sources = []
    for plugin in plugins:
        try:
            if plugin.endswith(".py"):
                runpy.run_path(plugin)
            file = plugin if plugin.endswith(".py") else importlib.import_module(plugin).__file__
            sources.append(Path(file or plugin).read_text(encoding="utf-8"))
        except Exception as error:
            raise InputError(f"The plug-in {plugin} failed to load: {type(error).__name__}: {error}") from error
    return sources

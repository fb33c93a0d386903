"""The analysers, by name: every `@analyser` of this package, and those of plug-ins."""

import importlib
import logging
import pkgutil
import re
from functools import cache

import tracelens.analysers
from tracelens.analysers.base import Analyser, FunctionAnalyser
from tracelens.model.plugins import installed_plugins

logger = logging.getLogger(__name__)

_ROUTE_NAME = re.compile(r"[a-z][a-z0-9_-]*(/[a-z][a-z0-9_-]*)*").fullmatch


def all_analysers() -> dict[str, Analyser]:
    analysers = dict(_built_in())
    for plugin in installed_plugins("tracelens.analysers", lambda plugin: isinstance(plugin, Analyser)):
        if plugin.name in analysers or not _ROUTE_NAME(plugin.name):
            logger.warning("The analyser name %r is taken or is no lower-case path; it is left out", plugin.name)
        else:
            analysers[plugin.name] = plugin
    return analysers


@cache
def _built_in() -> dict[str, Analyser]:
    """Found by importing every module, so that a new analysis is one file."""
    found: dict[str, Analyser] = {}
    for module in pkgutil.walk_packages(tracelens.analysers.__path__, "tracelens.analysers."):
        for member in vars(importlib.import_module(module.name)).values():
            if isinstance(member, FunctionAnalyser) and found.setdefault(member.name, member) is not member:
                raise ValueError(f"Two analysers are named {member.name}; one is in {module.name}.")
    return dict(sorted(found.items()))

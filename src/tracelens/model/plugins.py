"""Finding what other packages register under an entry-point group."""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from importlib.metadata import entry_points
from typing import Any

logger = logging.getLogger(__name__)


def installed_plugins(group: str, fits: Callable[[Any], bool]) -> Iterator[Any]:
    """Each entry point's object, or an instance of its class. A broken plug-in is logged and skipped."""
    for entry in sorted(_entry_points(tuple(sys.path)).select(group=group), key=lambda entry: entry.name):
        try:
            found = entry.load()
            plugin = found() if isinstance(found, type) else found
        except Exception as error:
            logger.warning("The plug-in %s (%s) cannot be loaded: %s", entry.name, group, error)
            continue
        if fits(plugin):
            yield plugin
        else:
            logger.warning("The plug-in %s does not follow the protocol of %s", entry.name, group)


@lru_cache(maxsize=1)
def _entry_points(_search_path: tuple[str, ...]) -> Any:
    """One search through the installed packages serves every group. Its type differs between versions of Python."""
    return entry_points()

"""What is wrong with a trace whose every event could be read."""

from tracelens.readers.chrome.damage import Damage

__all__ = ["Damage"]

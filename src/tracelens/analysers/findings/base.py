"""What a rule must provide, so that the report can ask it for findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from tracelens.analysers.findings.proposals import Answer
from tracelens.store.reader import RunData

Check = Callable[[RunData, float], Iterable[Answer]]


@runtime_checkable
class Rule(Protocol):
    """Looks for one kind of fault. It is asked about every run, and says nothing about one that lacks its data."""

    @property
    def code(self) -> str: ...

    @property
    def threshold(self) -> float:
        """The default, which users can replace."""

    def __call__(self, run: RunData, threshold: float, /) -> Iterable[Answer]: ...


@dataclass(frozen=True)
class FunctionRule:
    code: str
    threshold: float
    check: Check

    def __call__(self, run: RunData, threshold: float, /) -> Iterable[Answer]:
        return self.check(run, threshold)


def rule(code: str, threshold: float = 0.0) -> Callable[[Check], FunctionRule]:
    """Make a Rule of a function `(run, threshold) -> findings`."""
    return lambda check: FunctionRule(code, threshold, check)

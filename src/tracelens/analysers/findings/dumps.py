"""The rules about flight-recorder dumps and tensor dumps. Few runs have any, so their analyses are imported late."""

from collections.abc import Iterator

from tracelens.analysers.findings.base import rule
from tracelens.analysers.rows import is_tensor_dump
from tracelens.model.findings import Finding
from tracelens.store.reader import RunData


@rule("hang")
def hang(run: RunData, threshold: float) -> Iterator[Finding]:
    return _from_flight_recorder(run, "hang")


@rule("collective_mismatch")
def collective_mismatch(run: RunData, threshold: float) -> Iterator[Finding]:
    return _from_flight_recorder(run, "collective_mismatch")


@rule("unfinished_collective")
def unfinished_collective(run: RunData, threshold: float) -> Iterator[Finding]:
    return _from_flight_recorder(run, "unfinished_collective")


def _from_flight_recorder(run: RunData, code: str) -> Iterator[Finding]:
    if run.has("flight_dump"):
        from tracelens.analysers.hangs.findings import findings_of_dumps

        yield from (finding for finding in findings_of_dumps(run) if finding.code == code)


@rule("non_finite_operator", threshold=4)
def non_finite_operator(run: RunData, budget_gib: float) -> Iterator[Finding]:
    """The first operator that makes NaN or an infinity. The threshold is the GiB of outputs that a report reads."""
    if is_tensor_dump(run):
        from tracelens.analysers.dumps.findings import non_finite_findings

        yield from non_finite_findings(run, budget_gib)


@rule("operator_overflow")
def operator_overflow(run: RunData, threshold: float) -> Iterator[Finding]:
    """The device recorded more overflows than the threshold."""
    if run.has("dump_overflows"):
        from tracelens.analysers.dumps.findings import overflow_findings

        yield from overflow_findings(run, threshold)

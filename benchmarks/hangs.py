"""Diagnosing a hang from the flight-recorder dumps of 102 and of 1,024 ranks, with 2,000 entries each."""

import json
import subprocess
import tempfile
from pathlib import Path

from measure import TRACELENS, at_most, run
from tracelens.tasks.demo.flight_recorder import HungJob

CULPRIT = 77


def _diagnosis_s(ranks: int, scratch: Path) -> float:
    job, data = scratch / f"ranks-{ranks}", scratch / "data"
    HungJob(ranks=ranks, tensor_parallel=2, culprit=CULPRIT, steps=200).write(job)
    command = [*TRACELENS, "report", job, "--format", "json", "--data-dir", data]
    cold_s = run(command).wall_s
    findings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["findings"]
    if [(finding["code"], finding["ranks"]) for finding in findings] != [("hang", [CULPRIT])]:
        raise SystemExit(f"The hang of {ranks} ranks was not put down to rank {CULPRIT} alone: {findings}")
    return cold_s


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_diagnosis_s(ranks, Path(scratch)) for ranks in (102, 1024))
    at_most("Dumps of 1,024 hung ranks: cold report / that of 102", large / small, 12, f"{large:.1f} s / {small:.1f} s")


if __name__ == "__main__":
    main()

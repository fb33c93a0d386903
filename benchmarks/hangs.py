"""Diagnosing a hang from the flight-recorder dumps of 102 and of 1,024 ranks, with 2,000 entries each."""

import json
import subprocess
from pathlib import Path

from measure import TRACELENS, at_most, generated, run, run_parts
from tracelens.tasks.demo.flight_recorder import HungJob

FEW_RANKS, MANY_RANKS = 102, 1024
CULPRIT = 77


def _diagnosis_s(ranks: int, scratch: Path) -> float:
    hung = HungJob(ranks=ranks, tensor_parallel=2, culprit=CULPRIT, steps=200)
    job = generated(scratch, f"hung-ranks-{ranks}", hung.write)
    command = [*TRACELENS, "report", job, "--format", "json", "--data-dir", scratch / "data"]
    cold_s = run(command).wall_s
    findings = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["findings"]
    if [(finding["code"], finding["ranks"]) for finding in findings] != [("hang", [CULPRIT])]:
        raise SystemExit(f"The hang of {ranks} ranks was not put down to rank {CULPRIT} alone: {findings}")
    return cold_s


def at_scale(scratch: Path) -> None:
    few, many = (_diagnosis_s(ranks, scratch) for ranks in (FEW_RANKS, MANY_RANKS))
    work = f"Dumps of {MANY_RANKS:,} hung ranks: cold report / that of {FEW_RANKS}"
    at_most(work, many / few, 12, f"{many:.1f} s / {few:.1f} s")


if __name__ == "__main__":
    run_parts(at_scale)

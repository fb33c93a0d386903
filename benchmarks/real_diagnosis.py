"""Precision and recall of the findings, and the error of their predicted step time, on real PyTorch jobs on CPU.

Each case is a job with one planted fault and its fixed twin. A finding is right only if it has the planted code and,
where the fault has culprits, names exactly those. Every other finding is wrong, as is any finding on a twin.
The predicted step is the faulty job's measured step minus the finding's gain; it is held against the twin's step.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from measure import at_least, at_most
from peers import peer_programs
from real_jobs.plans import Case, Measurement
from tracelens import Workspace
from tracelens.model.findings import Finding

RECORDER = Path(__file__).with_name("real_jobs") / "cpu_jobs.py"


@dataclass(frozen=True)
class Outcome:
    name: str
    case: Case
    measured: Measurement
    on_faulty: list[Finding]
    on_fixed: list[Finding]

    @property
    def right_finding(self) -> Finding | None:
        for finding in self.on_faulty:
            names_culprits = self.case.culprits in (None, sorted(finding.ranks))
            if finding.code == self.case.code and names_culprits:
                return finding
        return None

    @property
    def prediction_error(self) -> float | None:
        """A share of the twin's step, negative if too much was promised. A finding without a gain promises none."""
        if self.right_finding is None:
            return None
        predicted_ns = self.measured.faulty_ns - (self.right_finding.estimated_gain_ns or 0)
        return predicted_ns / self.measured.fixed_ns - 1


def findings_in(folder: Path) -> list[Finding]:
    with (
        tempfile.TemporaryDirectory() as data_dir,
        ThreadPoolExecutor(1) as executor,
        Workspace(folder, data_dir=Path(data_dir), executor=executor, workers=1) as workspace,
    ):
        return workspace.run().analyse("findings").items


def outcome_of(folder: Path) -> Outcome:
    on_faulty, on_fixed = findings_in(folder / "faulty"), findings_in(folder / "fixed")
    return Outcome(folder.name, Case.load(folder), Measurement.load(folder), on_faulty, on_fixed)


def listed(findings: list[Finding]) -> str:
    texts = [f"{item.code} {item.ranks} {(item.estimated_gain_ns or 0) / 1e6:.0f} ms" for item in findings]
    return ", ".join(texts) or "nothing"


def print_case(outcome: Outcome) -> None:
    job, measured, error = outcome.case.faulty, outcome.measured, outcome.prediction_error
    parts = [
        f"{outcome.name} {outcome.case.culprits or ''}".strip(),
        f"{job.stages} x {job.replicas} {job.schedule or 'DDP'}, {'computes' if job.computes else 'waits'}",
        f"load {measured.load_average:.1f}",
        f"{measured.faulty_ns / 1e6:.0f} -> {measured.fixed_ns / 1e6:.0f} ms (drift {measured.drift:.0%})",
        "MISSED" if error is None else f"error {error:+.1%}",
        f"faulty: {listed(outcome.on_faulty)}",
        f"twin: {listed(outcome.on_fixed)}",
    ]
    print(f"<!-- {'; '.join(parts)} -->", flush=True)


def print_scores(kind: str, outcomes: list[Outcome]) -> None:
    if not outcomes:
        return
    errors = [abs(outcome.prediction_error) for outcome in outcomes if outcome.prediction_error is not None]
    found = len(errors)
    on_twins = sum(len(outcome.on_fixed) for outcome in outcomes)
    said = on_twins + sum(len(outcome.on_faulty) for outcome in outcomes)
    loads = [outcome.measured.load_average for outcome in outcomes]
    jobs = f"over {2 * len(outcomes)} {kind}"
    if said:
        at_least(f"Precision {jobs}", found / said, 0.9, f"{found} of {said} findings; {on_twins} on healthy twins")
    detail = f"{found} of {len(outcomes)} faults, at load averages of {min(loads):.1f} to {max(loads):.1f}"
    at_least(f"Recall {jobs}", found / len(outcomes), 0.9, detail)
    if errors:
        drift = statistics.median(outcome.measured.drift for outcome in outcomes)
        detail = f"of the {found} faults found; the worst is {max(errors):.1%}; a twin's two runs differ by {drift:.1%}"
        at_most(f"Median error of the predicted step, in %, {jobs}", 100 * statistics.median(errors), 5, detail)


def score(folder: Path, pattern: str) -> None:
    outcomes = []
    for case_file in sorted(folder.glob(f"{pattern}/case.json")):
        outcomes.append(outcome_of(case_file.parent))
        print_case(outcomes[-1])
    if not outcomes:
        sys.exit(f"{folder} holds no recorded case that matches {pattern}.")
    print_scores("real jobs", outcomes)
    print_scores("jobs with timed waits", [outcome for outcome in outcomes if not outcome.case.faulty.computes])
    print_scores("jobs that compute", [outcome for outcome in outcomes if outcome.case.faulty.computes])


def python_with_torch() -> Path:
    programs = peer_programs("torch", "torch==2.13.0", "numpy")
    if programs is None:
        sys.exit("Name an interpreter that has PyTorch with --python.")
    return programs / "python"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--record", type=Path, metavar="FOLDER", help="only record, and keep the jobs there")
    steps.add_argument("--score", type=Path, metavar="FOLDER", help="only score what was recorded there")
    parser.add_argument("--only", default="*", metavar="GLOB", help="score only these cases, such as '*slow_rank'")
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--python", type=Path, help="an interpreter that has PyTorch; by default one is installed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.record or arguments.score or Path(scratch)
        if not arguments.score:
            python = arguments.python or python_with_torch()
            command = [python, RECORDER, folder, f"--cases={arguments.cases}", f"--seed={arguments.seed}"]
            if subprocess.run(command, check=False).returncode:
                sys.exit("The recording is incomplete.")
        if not arguments.record:
            score(folder, arguments.only)


if __name__ == "__main__":
    main()

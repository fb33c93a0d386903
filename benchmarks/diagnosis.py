"""Precision and recall of the findings over synthetic jobs, each with one planted fault or none.

A finding is right only if it has the planted code and names exactly the planted ranks. The one exception is
exposed_communication beside a slow link or small packets, which is true of such a job; it counts neither way.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from measure import at_least
from tracelens import Workspace
from tracelens.pool.workers import WorkerProcesses
from tracelens.tasks.demo.jobs.kineto import write_kineto_job
from tracelens.tasks.demo.jobs.plan import FAULTS, Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

# Kineto records no links and no AI CPU.
ONLY_ON_ASCEND = ("slow_link", "ai_cpu_fallback")


def random_plan(seed: int, max_ranks: int) -> Plan:
    """A quarter of the plans are healthy."""
    chance = random.Random(seed)
    fault = None if chance.random() < 0.25 else chance.choice(FAULTS)
    sizes = [size for size in (2, 4, 8, 16, 32, 64) if size <= max_ranks and (size > 2 or fault != "stage_imbalance")]
    ranks = chance.choice(sizes)
    depths = [stages for stages in (1, 1, 2, 4) if ranks >= 2 * stages and (stages > 1 or fault != "stage_imbalance")]
    return Plan(
        seed=seed,
        ranks=ranks,
        stages=chance.choice(depths),
        steps=chance.choice((3, 5, 8)),
        fault=fault,
        culprit=chance.randrange(ranks),
        strength=chance.random(),
        records_groups=fault == "stage_imbalance" or chance.random() < 0.8,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--max-ranks", type=int, default=64)
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    workers = WorkerProcesses(2)
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.jobs):
            plan = random_plan(seed, arguments.max_ranks)
            (job := Path(scratch, "job", "run")).mkdir(parents=True)
            on_ascend = plan.fault in ONLY_ON_ASCEND or seed % 2
            (write_torch_npu_job if on_ascend else write_kineto_job)(plan, job)
            with Workspace(job, data_dir=job.parent / "data", executor=workers, workers=2) as workspace:
                findings = workspace.run().analyse("findings").items
            shutil.rmtree(job.parent)
            if plan.fault in ("slow_link", "small_packets"):
                findings = [finding for finding in findings if finding.code != "exposed_communication"]
            right = [item for item in findings if (item.code, set(item.ranks)) == (plan.fault, set(plan.blamed))]
            counts.update(planted=bool(plan.fault), found=bool(right), right=len(right), said=len(findings))
            if len(right) != len(findings) or bool(right) != bool(plan.fault):
                print(f"<!-- {plan}: {[(finding.code, finding.ranks[:4]) for finding in findings]} -->")
    workers.shutdown()
    jobs = f"over {arguments.jobs} synthetic jobs"
    at_least(
        f"Precision {jobs}", counts["right"] / counts["said"], 0.95, f"{counts['right']} of {counts['said']} findings"
    )
    at_least(
        f"Recall {jobs}", counts["found"] / counts["planted"], 0.95, f"{counts['found']} of {counts['planted']} faults"
    )


if __name__ == "__main__":
    main()

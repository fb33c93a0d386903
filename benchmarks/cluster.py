"""A cluster job of 1,024 ranks: its cold report against that of 102 ranks, and warm queries through a server."""

import time
from functools import partial
from pathlib import Path

from measure import TRACELENS, at_most, generated, run, run_parts
from served import served
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

FEW_RANKS, MANY_RANKS = 102, 1024
QUERIES = ("cluster", "cluster/groups", "links", "collectives", "collectives/arrivals", "flops", "findings", "report")


def at_scale(scratch: Path) -> None:
    costs = {}
    for ranks in (FEW_RANKS, MANY_RANKS):
        plan = Plan(ranks=ranks, stages=2, steps=4, fault="slow_link", culprit=5)
        job = generated(scratch, f"ranks-{ranks}", partial(write_torch_npu_job, plan, with_timeline=False))
        costs[ranks] = run([*TRACELENS, "report", job, "--format", "json", "--data-dir", scratch / "data"]).wall_s
    few, many = costs[FEW_RANKS], costs[MANY_RANKS]
    at_most(f"{MANY_RANKS:,} ranks: cold report / that of {FEW_RANKS}", many / few, 12, f"{many:.1f} s / {few:.1f} s")
    with served(job, scratch / "data") as (client, _):
        client.get("/api/v1/runs/-/overview").raise_for_status()
        first, again = ({query: _seconds(client, query) for query in QUERIES} for _ in range(2))
    slowest = max(again, key=again.get)
    detail = f"`{slowest}`; the first query after a restart, which opens the tables: {max(first.values()):.1f} s"
    at_most(f"{MANY_RANKS:,} ranks: slowest warm cluster query over HTTP, s", again[slowest], 1, detail)


def _seconds(client, query: str) -> float:
    began = time.perf_counter()
    client.get(f"/api/v1/runs/-/{query}").raise_for_status()
    return time.perf_counter() - began


if __name__ == "__main__":
    run_parts(at_scale)

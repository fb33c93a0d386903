"""Sample PyTorch and torch_npu profiles."""

from functools import partial

from tracelens.tasks.demo.base import DemoRun
from tracelens.tasks.demo.jobs.kineto import write_kineto_job
from tracelens.tasks.demo.jobs.plan import Plan
from tracelens.tasks.demo.jobs.torch_npu import write_torch_npu_job

RUNS = [
    DemoRun(
        "synthetic-gpu-baseline",
        "A healthy job on 4 GPUs, to compare with.",
        partial(write_kineto_job, Plan(seed=1, steps=12)),
    ),
    DemoRun(
        "synthetic-gpu-slow-rank",
        "The same job, but rank 2 computes a third slower.",
        partial(write_kineto_job, Plan(seed=2, steps=12, fault="slow_rank", culprit=2)),
    ),
    DemoRun(
        "synthetic-npu-slow-link",
        "16 NPUs; the link from rank 5 to rank 6 is slow.",
        partial(write_torch_npu_job, Plan(seed=3, ranks=16, stages=2, steps=5, fault="slow_link", culprit=5)),
    ),
    DemoRun(
        "synthetic-npu-heavy-stage",
        "8 NPUs in 4 pipeline stages; the last stage has more work.",
        partial(write_torch_npu_job, Plan(seed=4, ranks=8, stages=4, steps=5, fault="stage_imbalance", culprit=7)),
    ),
]

"""A synthetic op_summary of 2 million rows: a cold report against csv.DictReader into numpy."""

import random
import sys
from pathlib import Path

from measure import at_most, cold_report, generated, medians, run, run_parts

ROWS = 2_000_000
HEADER = (
    "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,Task Start Time(us),Task Duration(us),"
    "Task Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats,Context ID,aicore_time(us),aic_cube_fops,aiv_vector_fops\n"
)
# Keeps the columns that describe a kernel, as MindSpore's own reader does.
PEER = """
import csv, sys, numpy
texts = ["Op Name", "OP Type", "Task Type", "Input Shapes", "Input Data Types", "Input Formats", "Output Shapes",
         "Output Data Types", "Output Formats"]
numbers = ["Model ID", "Task ID", "Stream ID", "Task Start Time(us)", "Task Duration(us)", "Task Wait Time(us)",
           "aic_cube_fops", "aiv_vector_fops"]
with open(sys.argv[1], newline="") as stream:
    rows = [
        tuple([row[name] for name in texts] + ["0" if row[name] == "N/A" else row[name] for name in numbers])
        for row in csv.DictReader(stream)
    ]
numpy.array(rows, [(name, object) for name in texts] + [(name, float) for name in numbers])
"""


def write_op_summary(path: Path, rows: int) -> None:
    """2,000 kernels that repeat, and in every 50th row a collective with a name of its own."""
    chance = random.Random(1)
    kernels = []
    for number in range(2000):
        kind = chance.choice(["MatMulV2", "Add", "Cast", "LayerNorm", "Mul", "Transpose"])
        m, k, n = (256 * chance.randint(1, 16) for _ in range(3))
        core = "AI_CORE" if kind == "MatMulV2" else "AI_VECTOR_CORE"
        name = f"Default/network/layers/{number // 50}-Layer/{kind}-op{number}"
        tensors = f'"""{m},{k};{k},{n}""",FLOAT16;FLOAT16,ND;ND,"""{m},{n}""",FLOAT16,ND'
        kernels.append((f"2,{name},{kind},static,{core}", f"24,0,NO,{tensors},N/A", 2 * m * k * n))
    now = 1_715_000_000_123_456_789
    with path.open("w") as stream:
        stream.write(HEADER)
        for row in range(rows):
            duration, wait = chance.randint(1000, 200_000), chance.randint(0, 3000)
            now += wait
            times = f"{now // 1000}.{now % 1000:03}\t,{duration / 1000},{wait / 1000}"
            if row % 50 == 49:
                what = f"N/A,N/A,hcom_allReduce__586_{row // 50}_1,hcom_allReduce_,N/A,COMMUNICATION"
                stream.write(f"0,4294967295,{what},{times},0{',N/A' * 12}\n")
            else:
                what, tensors, flops = kernels[row % len(kernels)]
                stream.write(f"0,4294967295,{row % 65536},{what},{times},{tensors},{duration / 1100:.3f},{flops},0\n")
            now += duration


def dict_reader(scratch: Path) -> None:
    name = "op_summary_20260101000000.csv"
    path = generated(scratch, f"op_summary-{ROWS}", lambda folder: write_op_summary(folder / name, ROWS)) / name
    ours, peer = medians(lambda: cold_report(path), lambda: run([sys.executable, "-c", PEER, path]))
    work = f"op_summary of {ROWS:,} rows ({path.stat().st_size / 1e6:.0f} MB)"
    detail = f"{ours.cpu_s:.1f} s against {peer.cpu_s:.1f} s"
    at_most(f"{work}: CPU time over that of csv.DictReader into numpy", ours.cpu_s / peer.cpu_s, 0.25, detail)
    at_most(f"{work}: peak memory, MB", ours.peak_mb, 600, f"the peer takes {peer.peak_mb:,.0f} MB")


if __name__ == "__main__":
    run_parts(dict_reader)

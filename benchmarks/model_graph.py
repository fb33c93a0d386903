"""Opening a model graph of 10,000 and of 100,000 operators, which all lie in one scope."""

import tempfile
from pathlib import Path

from measure import TRACELENS, Cost, at_most, run
from tracelens.tasks.demo.graphs import Operator, write_graph

TYPES = ("MatMul", "Add", "Mul", "Cast", "Reshape", "Softmax")


def _name(number: int) -> str:
    return f"Default/{TYPES[number % len(TYPES)]}-op{number}"


def _opening(count: int, scratch: Path) -> Cost:
    operators = [Operator(_name(each), [_name(each - 1), _name(each - 7)], (8, each % 50)) for each in range(count)]
    write_graph(scratch / str(count) / "ms_output.pb", operators, {})
    return run([*TRACELENS, "analyse", "model-graph", scratch / str(count), "fill=40", "--data-dir", scratch / "data"])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (_opening(count, Path(scratch)) for count in (10_000, 100_000))
    detail = f"{large.cpu_s:.1f} s / {small.cpu_s:.1f} s; {large.peak_mb:.0f} MB"
    at_most("Model graph of 100,000 operators: cold CPU time / that of 10,000", large.cpu_s / small.cpu_s, 12, detail)


if __name__ == "__main__":
    main()

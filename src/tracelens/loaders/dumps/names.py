"""What the names of a dump's files and folders say."""

import re
from dataclasses import dataclass
from pathlib import Path

_NUMBER = r"[0-9]{1,18}"
_OPERATOR = (
    rf"(?P<op_type>[^.]+)\.(?P<op_name>.+?)\.(?P<task>{_NUMBER})(?:\.(?P<stream>{_NUMBER}))?\.(?P<time>{_NUMBER})"
    r"(?:(?:\.[0-9]+){4})?"
)
_TENSOR = rf"(?P<direction>input|output)\.(?P<slot>{_NUMBER})"

ORDER_FILE = re.compile(r"(.*)execution_order/ms_execution_order_graph_([0-9]+)\.csv").fullmatch
STATISTICS_FILE = "statistic.csv"
MICROSECOND_DIGITS = 15
CONTAINER = re.compile(_OPERATOR).fullmatch
DEVICE_STATISTICS = re.compile(rf"{_OPERATOR}\.csv").fullmatch
# MindSpore adds a layout and perhaps a dtype; a converter adds a layout, a shape or nothing.
NPY = re.compile(rf"{_OPERATOR}\.{_TENSOR}(?:\.(?P<layout>[^.]*))?(?:\.(?P<dtype>[^.]+))?\.npy").fullmatch
OLD_BIN = re.compile(
    rf"(?P<op_name>.+)_(?P<direction>input|output)_(?P<slot>{_NUMBER})_shape(?P<shape>(?:_{_NUMBER}){{0,32}})"
    r"_(?P<dtype>[A-Za-z]+[0-9]*)_(?P<layout>[A-Za-z]\w*)\.bin"
).fullmatch
CONVERTED_BIN = re.compile(
    rf"{_OPERATOR}\.{_TENSOR}\.(?P<shape>(?:{_NUMBER}(?:_{_NUMBER}){{0,31}})?)\.(?P<dtype>\w+)\.(?P<layout>\w+)\.bin"
).fullmatch
CONVERTED_OVERFLOW = re.compile(rf"(?=Opdebug\.){_OPERATOR}\.output\.{_NUMBER}\.json").fullmatch
HASHED = re.compile(r"(?:[0-9]{5,20}|[0-9a-f]{32})(?:\.(?:npy|bin|csv|json))?").fullmatch
MAPPING_FILE = "mapping.csv"

# Far enough up to reach the top of the deepest known tree, and no further.
_LEVELS = 7


@dataclass(frozen=True)
class Place:
    rank: int = 0
    device: int | None = None
    graph: int | None = None
    iteration: int | None = None


def place_of(folder: Path) -> Place:
    """Folders above the run count too, so that `rank_3/net/0/7` is rank 3 and iteration 7 when opened by itself."""
    path = "/" + "/".join(folder.parts[-_LEVELS:]) + "/"

    def last(*patterns: str) -> int | None:
        for pattern in patterns:
            if found := re.findall(f"/(?={pattern})", path):
                return int(found[-1])
        return None

    number = "([0-9]{1,9})/"
    # MindSpore's tree says all there is to say: a step1000/ above it names a checkpoint, not the iteration.
    is_in_rank_tree = re.search(f"/rank_{number}[^/]+/{number}(?:{number}|constants/)$", path)
    named_iteration = [] if is_in_rank_tree else [f"(?:iteration_|step){number}"]
    return Place(
        rank=last(f"rank_?{number}") or 0,
        device=last(f"device_{number}", f"[0-9]{{14}}/{number}"),
        graph=last(f"{number}(?:[0-9]+|constants)/$"),
        iteration=last(*named_iteration, f"{number}$"),
    )


def parse_mapping(text: str) -> dict[str, str]:
    """The real names of files whose names were too long. They are text to show, never a path."""
    pairs = (re.split(r"[,;\t|]", line, maxsplit=1) for line in text.splitlines())
    return {pair[0].strip(" \"'"): pair[1].strip(' \t",;') for pair in pairs if len(pair) == 2}


def is_dump_name(name: str) -> bool:
    if name.endswith(".npy"):
        return bool(NPY(name))
    if name.endswith(".json"):
        return bool(CONVERTED_OVERFLOW(name))
    if name.endswith(".bin"):
        return bool(OLD_BIN(name) or CONVERTED_BIN(name))
    match = DEVICE_STATISTICS(name) if name.endswith(".csv") else name[-1:].isdigit() and CONTAINER(name)
    return bool(match and len(match["time"]) >= MICROSECOND_DIGITS)

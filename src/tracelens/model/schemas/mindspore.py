"""MindSpore's graphs and dataset pipelines, and the summaries that its profiler writes."""

from tracelens.model.rows import JsonText, Row
from tracelens.model.schemas.types import INT, TEXT, TableColumns

MINDSPORE_PROFILER = "mindspore-profiler"
# Lanes of this process show name scopes; their tid is the scope's depth, from 0.
SCOPE_PROCESS = "Scope Layer"
GRAPH_POOL = "Graph memory"


class ReportedOperatorRow(Row, kw_only=True):
    """A row of one of the profiler's operator tables, in file order."""

    table_name = "reported_operators"

    listing: str  # aicore, aicpu, gpu, cpu or pynative with _type or _detail, or cuda_activity
    name: str | None = None
    short_name: str | None = None
    type: str | None = None
    side: str | None = None
    subgraph: str | None = None
    count: int | None = None
    count_per_step: int | None = None
    total_ns: int
    mean_ns: int | None = None
    min_ns: int | None = None
    max_ns: int | None = None
    dispatch_ns: int | None = None
    device_ns: int | None = None
    device_calls: int | None = None
    operator: str | None = None
    stream: str | None = None
    block_dim: str | None = None
    grid_dim: str | None = None
    tensors: JsonText | None = None  # {"input_0": {"format", "data_type", "shape"}, "output_0": ...}


class UnitFlopsRow(Row, kw_only=True):
    """`reported_flops` for each unit."""

    table_name = "unit_flops"

    name: str | None
    unit: str | None  # cube, vector, or null where the file does not tell them apart
    flops: float
    flops_per_s: float | None


class DocumentRow(Row, kw_only=True):
    """A small file as it is: flops_{summary,scope,table}, step_points, dynamic_shapes or <target>_timeline_summary."""

    table_name = "documents"

    name: str
    json: JsonText


class ReportedCommunicationRow(Row, kw_only=True):
    """hccl_raw as written. No analysis needs its mean rows: the real steps in `transfers` give the same bandwidth."""

    table_name = "reported_communication"

    step: int | None  # null for the file's own mean
    operator: str | None  # null for the whole step
    transit_ns: int
    wait_ns: int


class ReportedLinkRow(Row, kw_only=True):
    """What a row of `reported_communication` sent over one link."""

    table_name = "reported_links"

    step: int | None
    operator: str | None
    src: int
    dst: int
    transport: str
    bytes: int
    time_ns: int
    wait_ns: int | None


class StageTimesRow(Row, kw_only=True):
    table_name = "stage_times"

    step: int | None = None  # null for the file's own mean
    computation_ns: int  # includes idle time
    communication_alone_ns: int
    stage_ns: int | None = None
    receive_alone_ns: int | None = None
    collective_alone_ns: int | None = None


class GraphMemoryRow(Row, kw_only=True):
    """One row. Static memory is summed over the graphs."""

    table_name = "graph_memory"

    capacity_bytes: int | None = None
    peak_bytes: int
    static_bytes: int | None = None
    tensors: int | None = None


class GraphRow(Row, kw_only=True):
    table_name = "graphs"

    graph: int
    static_bytes: int
    forward_start_node: int | None = None
    backward_end_node: int | None = None
    tensors_known_at: list[int] | None = None  # the nodes whose tensors the file gives; null is all of them


class GraphNodeRow(Row, kw_only=True):
    """By graph and node. A node's own tensors are its outputs and workspaces."""

    table_name = "graph_nodes"

    graph: int
    node: int
    name: str
    used_bytes: int  # static memory plus the live tensors
    change_bytes: int | None
    own_bytes: int | None
    own_tensors: int | None
    inputs: JsonText | None = None
    outputs: JsonText | None = None


class GraphTensorRow(Row, kw_only=True):
    """A tensor lives from `first_node` to `last_node`, both included; null is the graph's end."""

    table_name = "graph_tensors"

    graph: int
    tensor: int
    name: str | None = None
    role: str | None = None
    size_bytes: int
    lifetime: str | None = None
    first_node: int
    last_node: int | None
    shape: str | None = None
    format: str | None = None
    data_type: str | None = None


class PipelineOperatorRow(Row, kw_only=True):
    """From the root down."""

    table_name = "pipeline_operators"

    operator: int
    type: str
    workers: int | None = None
    parent: int | None = None
    children: list[int] | None = None
    queue_capacity: int | None = None
    queue_fills: list[int] | None = None  # the samples of the operator's output queue
    sample_interval_ns: int | None = None


class CpuSamplingRow(Row, kw_only=True):
    """One row."""

    table_name = "cpu_sampling"

    interval_ns: int | None
    processors: int | None
    times_ns: list[int]


class CpuSeriesRow(Row, kw_only=True):
    table_name = "cpu_series"

    scope: str  # device, process or operator
    operator: int | None
    metric: str
    values: list[float | None]  # one for each time in `cpu_sampling`


COLUMNS: TableColumns = {
    "reported_operators": ReportedOperatorRow.columns(),
    "unit_flops": UnitFlopsRow.columns(),
    "documents": DocumentRow.columns(),
    "reported_communication": ReportedCommunicationRow.columns(),
    "reported_links": ReportedLinkRow.columns(),
    "stage_times": StageTimesRow.columns(),
    "graph_memory": GraphMemoryRow.columns(),
    "graphs": GraphRow.columns(),
    "graph_nodes": GraphNodeRow.columns(),
    "graph_tensors": GraphTensorRow.columns(),
    "pipeline_operators": PipelineOperatorRow.columns(),
    "cpu_sampling": CpuSamplingRow.columns(),
    "cpu_series": CpuSeriesRow.columns(),
    # Every event of a timeline file as written, in order. `args` is its row in the recording's argument blocks.
    "timeline_events": {"target": TEXT, "args": INT, "scope_level": INT},
    # The step trace's own mean of steps 2..n, which may cover steps that the file lacks. It starts at 0.
    "mean_step_phases": {"duration_ns": INT, "interval_ns": INT, "forward_backward_ns": INT, "tail_ns": INT},
    "mean_step_segments": {"name": TEXT, "start_ns": INT, "duration_ns": INT},
    # The queue from which the host hands batches on. `time_ns` is on the host's monotonic clock.
    "host_queue": {"batch": INT, "capacity": INT, "fill": INT, "time_ns": INT},
    # `part` is get, push or total.
    "batch_times": {"batch": INT, "part": TEXT, "duration_ns": INT},
    # The device's GetNext operator, and the batches that it found waiting.
    "device_queue": {"duration_ns": INT, "fill": INT},
}

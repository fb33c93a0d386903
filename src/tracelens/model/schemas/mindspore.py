"""MindSpore's graphs and dataset pipelines, and the summaries that its profiler writes."""

import pyarrow as pa

from tracelens.model.schemas.types import FLOAT, INT, TEXT, TableColumns

MINDSPORE_PROFILER = "mindspore-profiler"
# Lanes of this process show name scopes; their tid is the scope's depth, from 0.
SCOPE_PROCESS = "Scope Layer"
GRAPH_POOL = "Graph memory"

_INTS = pa.list_(INT)
_JSON = pa.large_string()

COLUMNS: TableColumns = {
    # The profiler's operator tables, in file order. `listing` is aicore, aicpu, gpu, cpu or pynative with _type or
    # _detail, or cuda_activity. `tensors` is {"input_0": {"format", "data_type", "shape"}, "output_0": ...}.
    "reported_operators": {
        "listing": TEXT,
        "name": TEXT,
        "short_name": TEXT,
        "type": TEXT,
        "side": TEXT,
        "subgraph": TEXT,
        "count": INT,
        "count_per_step": INT,
        "total_ns": INT,
        "mean_ns": INT,
        "min_ns": INT,
        "max_ns": INT,
        "dispatch_ns": INT,
        "device_ns": INT,
        "device_calls": INT,
        "operator": TEXT,
        "stream": TEXT,
        "block_dim": TEXT,
        "grid_dim": TEXT,
        "tensors": _JSON,
    },
    # `reported_flops` for each unit: cube, vector, or null where the file does not tell them apart.
    # In both tables, `utilisation` is a fraction; in `reported_flops` it is the cube unit's.
    "unit_flops": {"name": TEXT, "unit": TEXT, "flops": FLOAT, "flops_per_s": FLOAT},
    # Small files as they are: flops_summary, flops_scope, step_points, <target>_timeline_summary.
    "documents": {"name": TEXT, "json": _JSON},
    # Every event of a timeline file as written, in order. `args` is its row in the recording's argument blocks.
    "timeline_events": {"target": TEXT, "args": INT, "scope_level": INT},
    # The step trace's own mean of steps 2..n, which may cover steps that the file lacks. It starts at 0.
    "mean_step_phases": {"duration_ns": INT, "interval_ns": INT, "forward_backward_ns": INT, "tail_ns": INT},
    "mean_step_segments": {"name": TEXT, "start_ns": INT, "duration_ns": INT},
    # In the next three, a null `step` is the file's own mean. `computation_ns` includes idle time.
    "stage_times": {
        "step": INT,
        "computation_ns": INT,
        "communication_alone_ns": INT,
        "stage_ns": INT,
        "receive_alone_ns": INT,
        "collective_alone_ns": INT,
    },
    # hccl_raw as written; a null `operator` is the whole step. Its mean is over all steps, so bytes over time of the
    # real steps in `transfers` gives the same bandwidth: no analysis needs the mean rows.
    "reported_communication": {"step": INT, "operator": TEXT, "transit_ns": INT, "wait_ns": INT},
    "reported_links": {
        "step": INT,
        "operator": TEXT,
        "src": INT,
        "dst": INT,
        "transport": TEXT,
        "bytes": INT,
        "time_ns": INT,
        "wait_ns": INT,
    },
    # One row. Static memory is summed over the graphs.
    "graph_memory": {"capacity_bytes": INT, "peak_bytes": INT, "static_bytes": INT, "tensors": INT},
    # `tensors_known_at` lists the nodes whose tensors the file gives; null is all of them.
    "graphs": {
        "graph": INT,
        "static_bytes": INT,
        "forward_start_node": INT,
        "backward_end_node": INT,
        "tensors_known_at": _INTS,
    },
    # By graph and node. `used_bytes` is static memory plus the live tensors; `own` is outputs and workspaces.
    "graph_nodes": {
        "graph": INT,
        "node": INT,
        "name": TEXT,
        "used_bytes": INT,
        "change_bytes": INT,
        "own_bytes": INT,
        "own_tensors": INT,
        "inputs": _JSON,
        "outputs": _JSON,
    },
    # A tensor lives from `first_node` to `last_node`, both included; null is the graph's end.
    "graph_tensors": {
        "graph": INT,
        "tensor": INT,
        "name": TEXT,
        "role": TEXT,
        "size_bytes": INT,
        "lifetime": TEXT,
        "first_node": INT,
        "last_node": INT,
        "shape": TEXT,
        "format": TEXT,
        "data_type": TEXT,
    },
    # From the root down. `queue_fills` are the samples of the operator's output queue.
    "pipeline_operators": {
        "operator": INT,
        "type": TEXT,
        "workers": INT,
        "parent": INT,
        "children": _INTS,
        "queue_capacity": INT,
        "queue_fills": _INTS,
        "sample_interval_ns": INT,
    },
    # The queue from which the host hands batches on. `time_ns` is on the host's monotonic clock.
    "host_queue": {"batch": INT, "capacity": INT, "fill": INT, "time_ns": INT},
    # `part` is get, push or total.
    "batch_times": {"batch": INT, "part": TEXT, "duration_ns": INT},
    # The device's GetNext operator, and the batches that it found waiting.
    "device_queue": {"duration_ns": INT, "fill": INT},
    # One row, and series with one value or null for each of its times. `scope` is device, process or operator.
    "cpu_sampling": {"interval_ns": INT, "processors": INT, "times_ns": _INTS},
    "cpu_series": {"scope": TEXT, "operator": INT, "metric": TEXT, "values": pa.list_(FLOAT)},
}

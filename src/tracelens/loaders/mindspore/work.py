"""Device work. Up to three kinds of file describe it; the most detailed complete one decides."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracelens.loaders.mindspore.calls import read_ascend_calls, read_gpu_calls, read_gpu_operator_calls
from tracelens.loaders.mindspore.device import Device
from tracelens.loaders.mindspore.gpu_operators import totals_of, with_shapes
from tracelens.loaders.mindspore.operator_tables import AiCpuCall
from tracelens.loaders.mindspore.timeline import AI_CPU_PID
from tracelens.loaders.shared.mindspore_operators import Operators, read_operator_calls, short_name
from tracelens.model.columns import codes, ints, is_any, nullable, whole, words
from tracelens.model.drafts import set_column
from tracelens.model.rows import columns_of
from tracelens.model.schemas.mindspore import ReportedOperatorRow
from tracelens.model.step_marks import step_at
from tracelens.model.tables import DEVICE_WORK, Columns, Kind, make_table, with_all_columns
from tracelens.model.vocabulary.kernels import base_name, cuda_kind, operator_kind

_Listings = dict[str, list[ReportedOperatorRow]]

# The tables that total the device's work, the better first.
_TOTALS = {
    "ascend": ("aicore_detail", "pynative_detail", "aicore_type", "pynative_type"),
    "gpu": ("cuda_activity", "gpu_detail", "gpu_type"),
    "cpu": ("cpu_detail", "cpu_type"),
}


def add_device_work(device: Device, operators: Operators, ai_cpu_calls: list[AiCpuCall], first_ns: int) -> None:
    """`first_ns` is the device's clock at the timeline's origin."""
    listings: _Listings = {}
    for row in device.rows(ReportedOperatorRow):
        listings.setdefault(row.listing, []).append(row)
    launching = device.read("gpu_operator_calls", read_gpu_operator_calls) if device.target == "gpu" else None
    if launching and "gpu_detail" not in listings:
        listings["gpu_detail"] = totals_of(launching, operators)
    totals = next((name for name in _TOTALS[device.target or "cpu"] if name in listings), None)
    counted = listings[totals] if totals in ("aicore_detail", "cuda_activity", "cpu_detail") else []
    for role, calls in _candidates(device, ai_cpu_calls, first_ns):
        if not (missing := _calls_missing(calls, counted)):
            kernels = _described(device, calls, operators)
            if launching:
                kernels = with_shapes(kernels, launching, listings.get("cuda_activity", []), operators)
            device.add("kernels", kernels)
            _add_host_operators(device, listings, has_cuda_work=True)
            device.draft.copies_recorded = bool((ints(device.table("kernels")["kind"]) == Kind.COPY).any())
            return
        message = f"The file lacks {missing} calls that the operator table counts, so no total is taken from it."
        remedy = " MindSpore stops writing at Profiler(timeline_limit=)." if role.endswith("timeline") else ""
        device.tell("calls_missing", message + remedy, role, "warning")
    stop_counting_spans(device)
    _add_host_operators(device, listings, has_cuda_work=totals == "cuda_activity")
    rows = [*listings.get(totals or "", []), *listings.get("aicpu_detail", [])]
    device.add("kernel_totals", _kernel_totals(rows))
    if totals:
        role = totals if totals in device.files else "gpu_operator_calls"
        per_step = any(row.count is None for row in listings[totals])
        detail = "It has no counts, so its times are those of one step." if per_step else "Single calls are unknown."
        device.tell("summary_only", f"Kernel totals come from this table. {detail}", role)


def stop_counting_spans(device: Device) -> None:
    """The timeline is still drawn, but no device work is taken from it."""
    if "spans" in device.draft.tables:
        kinds = ints(device.table("spans")["kind"])
        set_column(device.draft, "spans", "kind", np.where(is_any(kinds, DEVICE_WORK), np.int8(Kind.DERIVED), kinds))


def _candidates(device: Device, ai_cpu_calls: list[AiCpuCall], first_ns: int) -> Iterator[tuple[str, pa.Table]]:
    target = device.target
    if target in ("cpu", "gpu"):
        calls = device.read(f"{target}_calls", read_operator_calls if target == "cpu" else read_gpu_calls)
        if calls:
            yield f"{target}_calls", calls
    if calls := _timeline_calls(device):
        yield f"{target}_timeline", calls
    if target == "ascend" and (calls := device.read("ascend_calls", read_ascend_calls)):
        yield "ascend_calls", _with_other_cores(device, calls, ai_cpu_calls, first_ns)


def _timeline_calls(device: Device) -> pa.Table:
    spans, lanes = device.table("spans"), device.table("lanes")
    work = spans.filter(is_any(ints(spans["kind"]), DEVICE_WORK) & (codes(spans["name"]) >= 0))
    lane = ints(work["lane"])
    calls = {name: work[name] for name in ("kind", "start_ns", "duration_ns")}
    calls |= {"name": work["name"].cast(pa.string()), "stream": lanes["tid"].take(lane)}
    if device.target == "ascend":
        cores = pc.if_else(pc.equal(lanes["pid"], AI_CPU_PID), "AI_CPU", "AI_CORE").take(lane)
        calls["core"] = pc.if_else(ints(work["kind"]) == Kind.COMPUTE, cores, None)
    return make_table("kernels", calls)


def _with_other_cores(device: Device, calls: pa.Table, ai_cpu_calls: list[AiCpuCall], first_ns: int) -> pa.Table:
    """The AI Core's list lacks the AI CPU's calls and the communication."""
    starts = pa.array(ints(calls["start_ns"]) - first_ns)
    calls = calls.set_column(calls.column_names.index("start_ns"), "start_ns", starts)
    timed = [
        (call.type, call.start_ns - first_ns, call.end_ns - call.start_ns)
        for call in ai_cpu_calls
        if call.start_ns is not None and call.end_ns is not None and call.start_ns <= call.end_ns
    ]
    ai_cpu = {name: [call[place] for call in timed] for place, name in enumerate(("name", "start_ns", "duration_ns"))}
    segments = device.table("step_segments").select(["name", "start_ns", "duration_ns"])
    parts = [
        calls.append_column("core", pa.repeat("AI_CORE", len(calls))),
        ai_cpu | {"core": ["AI_CPU"] * len(timed)},
        segments.append_column("kind", pa.array(np.full(len(segments), Kind.COMMUNICATION, np.int8))),
    ]
    whole_parts = [with_all_columns("kernels", make_table("kernels", part)) for part in parts]
    return pa.concat_tables(whole_parts).combine_chunks()


def _calls_missing(calls: pa.Table, totals: list[ReportedOperatorRow]) -> int:
    lacking: Counter[str] = Counter()
    for row in totals:
        lacking[short_name(row.name or "")] += 1 if row.count is None else row.count
    names = words(calls["name"])
    for name, count in zip(names, np.bincount(codes(calls["name"]), minlength=len(names)).tolist(), strict=True):
        lacking[short_name(name)] -= count
    return (+lacking).total()


def _described(device: Device, calls: pa.Table, operators: Operators) -> pa.Table:
    """The calls with their full names, types, shapes and steps."""
    names, name_of = words(calls["name"]), codes(calls["name"])
    by_name: dict[str, list[object]] = defaultdict(list)
    for name in names:
        if device.target == "gpu":
            cells = {"name": name, "type": base_name(name), "kind": cuda_kind(name)}
        else:
            op_type = operators.type_of(name)
            cells = {"name": operators.full_name(name), "type": op_type, "kind": operator_kind(op_type)}
            cells |= operators[name].kernel_columns()
        for column, cell in cells.items():
            by_name[column].append(cell)
    known = make_table("kernels", by_name)
    columns = {name: whole(calls[name]) for name in calls.column_names}
    columns |= {name: known[name].take(name_of) for name in by_name if known[name].null_count < len(names)}
    if "kind" in calls.column_names:
        # The lane knows better than the name.
        columns["kind"] = np.maximum(ints(calls["kind"], 0), ints(columns["kind"]))
    columns["step"] = nullable(step_at(device.table("step_marks"), ints(calls["start_ns"])))
    return make_table("kernels", columns)


def _kernel_totals(rows: list[ReportedOperatorRow]) -> Columns:
    names = [row.name or row.type or "" for row in rows]
    types, kinds = [], []
    for row, name in zip(rows, names, strict=True):
        is_cuda = row.listing == "cuda_activity"
        types.append(base_name(name) if is_cuda else row.type)
        kinds.append(cuda_kind(name) if is_cuda else operator_kind(row.type or ""))
    counts, totals = [row.count for row in rows], [row.total_ns for row in rows]
    return {"name": names, "type": types, "kind": kinds, "count": counts, "total_ns": totals}


def _add_host_operators(device: Device, listings: _Listings, *, has_cuda_work: bool) -> None:
    """Operators that launch CUDA kernels, and those that an Ascend or GPU run leaves to the host."""
    rows = listings.get("gpu_detail", []) if has_cuda_work else []
    if device.target != "cpu":
        rows = rows + listings.get("cpu_detail", [])
    if counted := columns_of([row for row in rows if row.count is not None]):
        totals = {name: counted[name] for name in ("name", "count", "total_ns", "device_ns")}
        own = {"self_ns": totals["total_ns"], "self_device_ns": totals["device_ns"]}
        device.add("operator_totals", totals | own | {"kind": [Kind.OPERATOR] * len(totals["name"])})

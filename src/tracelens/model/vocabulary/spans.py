"""The kind of every span of a timeline, from its category, its lane and its name."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints, codes, ints, where_text, words
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.model.vocabulary.kernels import is_collective_kernel, is_control_task, is_copy_task
from tracelens.model.vocabulary.places import (
    CPU_KERNELS_PROCESS,
    KIND_OF_ASCEND_CATEGORY,
    KIND_OF_CATEGORY,
    OPERATOR_CATEGORIES,
    Lane,
    is_npu_process,
    kind_of_ascend_lane,
)

_UNDECIDED = -1


def span_kinds(lanes: Sequence[Lane], spans: pa.Table, *, on_ascend: bool = False) -> Ints:
    """Kernels that communicate may still count as compute here: `derive` tells them apart for every format."""
    kinds = _ascend_kinds(lanes, spans) if on_ascend else _torch_kinds(spans)
    kinds[where_text(spans["name"], is_step_mark, among=kinds == Kind.OPERATOR)] = Kind.ANNOTATION
    return kinds


def _torch_kinds(spans: pa.Table) -> Ints:
    kinds = _by_category(spans, KIND_OF_CATEGORY)
    is_torchs = where_text(spans["category"], OPERATOR_CATEGORIES.__contains__).any()
    # In a trace from some other tool, every span is somebody's operator.
    kinds[kinds == _UNDECIDED] = Kind.OTHER if is_torchs else Kind.OPERATOR
    return kinds


def _ascend_kinds(lanes: Sequence[Lane], spans: pa.Table) -> Ints:
    names, lane_of = spans["name"], ints(spans["lane"])
    by_category = _by_category(spans, KIND_OF_ASCEND_CATEGORY)
    by_lane = np.array([kind_of_ascend_lane(lane) for lane in lanes], np.int8)[lane_of]
    kinds = np.where(by_category == _UNDECIDED, by_lane, by_category)

    tasks = kinds == Kind.COMPUTE
    kinds[where_text(names, is_copy_task, among=tasks)] = Kind.COPY
    kinds[where_text(names, is_control_task, among=tasks)] = Kind.WAIT
    # A collective that runs as a kernel is also on the collectives' lane, if there is one.
    is_repeated = (kinds == Kind.COMMUNICATION).any()
    kinds[where_text(names, is_collective_kernel, among=tasks)] = Kind.DERIVED if is_repeated else Kind.COMMUNICATION

    # MindSpore's CPU kernels are the device work of a job that has no other.
    on_npu = any(is_npu_process(lane.process) for lane in lanes)
    on_cpu = np.array([lane.process == CPU_KERNELS_PROCESS for lane in lanes], np.bool_)[lane_of]
    kinds[on_cpu] = Kind.OPERATOR if on_npu else Kind.COMPUTE
    return kinds


def _by_category(spans: pa.Table, kind_of: Mapping[str, Kind]) -> Ints:
    categories = spans["category"]
    # The last item is for spans without a category, whose code is -1.
    kinds = [*(kind_of.get(category, _UNDECIDED) for category in words(categories)), _UNDECIDED]
    return np.array(kinds, np.int8)[codes(categories)]

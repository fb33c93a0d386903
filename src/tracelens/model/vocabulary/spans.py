"""The kind of every span of a timeline, from its category, its lane and its name."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from tracelens.model.columns import Ints, codes, ints, where_text, words
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.host import is_step_mark
from tracelens.model.vocabulary.kernels import (
    is_collective_kernel,
    is_control_task,
    is_copy_task,
    is_cuda_copy,
    is_mtia_copy,
    is_mtia_wait,
)
from tracelens.model.vocabulary.places import (
    CPU_KERNELS_PROCESS,
    KIND_OF_ASCEND_CATEGORY,
    MTIA_CATEGORY,
    OPERATOR_CATEGORIES,
    Lane,
    is_npu_process,
    kind_of_ascend_lane,
    kind_of_category,
    kind_of_xla_lane,
)

_UNDECIDED = -1


def span_kinds(lanes: Sequence[Lane], spans: pa.Table, *, on_ascend: bool = False) -> Ints:
    """Kernels that communicate may still count as compute here: `derive` tells them apart for every format."""
    kinds = _ascend_kinds(lanes, spans) if on_ascend else _kinds_by_category(lanes, spans)
    kinds[where_text(spans["name"], is_step_mark, among=kinds == Kind.OPERATOR)] = Kind.ANNOTATION
    return kinds


def _kinds_by_category(lanes: Sequence[Lane], spans: pa.Table) -> Ints:
    names, categories = spans["name"], spans["category"]
    kinds = _by_category(spans, kind_of_category)
    is_unknown = kinds == _UNDECIDED
    if where_text(categories, OPERATOR_CATEGORIES.__contains__).any():
        kinds[is_unknown] = Kind.OTHER
    else:
        # In a trace from some other tool, every span is somebody's operator. Beside kernels it may be anything.
        has_kernels = (kinds == Kind.COMPUTE).any()
        kinds[is_unknown] = Kind.OPERATOR
        kinds[is_unknown & has_kernels & where_text(categories, bool)] = Kind.OTHER

    if MTIA_CATEGORY in words(categories):
        on_mtia = where_text(categories, MTIA_CATEGORY.__eq__)
        kinds[where_text(names, is_mtia_copy, among=on_mtia)] = Kind.COPY
        kinds[where_text(names, is_mtia_wait, among=on_mtia)] = Kind.WAIT

    of_lane = np.array([_or_undecided(kind_of_xla_lane(lane)) for lane in lanes], np.int8)
    if (of_lane != _UNDECIDED).any():
        by_lane = of_lane[ints(spans["lane"])]
        by_lane[where_text(names, is_cuda_copy, among=by_lane == Kind.COMPUTE)] = Kind.COPY
        kinds = np.where(by_lane == _UNDECIDED, kinds, by_lane)
    return kinds


def _ascend_kinds(lanes: Sequence[Lane], spans: pa.Table) -> Ints:
    names, lane_of = spans["name"], ints(spans["lane"])
    by_category = _by_category(spans, KIND_OF_ASCEND_CATEGORY.get)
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


def _by_category(spans: pa.Table, kind_of: Callable[[str], Kind | None]) -> Ints:
    categories = spans["category"]
    # The last item is for spans without a category, whose code is -1.
    kinds = [*(_or_undecided(kind_of(category)) for category in words(categories)), _UNDECIDED]
    return np.array(kinds, np.int8)[codes(categories)]


def _or_undecided(kind: Kind | None) -> int:
    return _UNDECIDED if kind is None else kind

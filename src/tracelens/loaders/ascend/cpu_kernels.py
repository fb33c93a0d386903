"""MindSpore on CPU also writes *_ascend_ms. Its FRAMEWORK folder has the kernels' calls and shapes."""

import numpy as np
import pyarrow as pa

from tracelens.loaders.ascend.kernel_table import with_types
from tracelens.loaders.shared.mindspore_operators import Operators, read_host_framework, read_operator_calls
from tracelens.model.columns import codes, words
from tracelens.model.drafts import RecordingDraft, lanes_of, set_column, table_of
from tracelens.model.notices import NoticeLog
from tracelens.model.tables import Kind
from tracelens.model.vocabulary.places import CPU_KERNELS_PROCESS
from tracelens.readers.files import RunFile


def has_only_cpu_lanes(draft: RecordingDraft) -> bool:
    processes = {lane.process for lane in lanes_of(draft)}
    return CPU_KERNELS_PROCESS in processes and "Ascend Hardware" not in processes


def read_cpu_kernels(file: RunFile, notices: NoticeLog) -> pa.Table:
    calls = read_operator_calls(file, notices)
    return with_types(calls).append_column("kind", pa.array(np.full(len(calls), Kind.COMPUTE, np.int8)))


def add_cpu_shapes(file: RunFile, draft: RecordingDraft, notices: NoticeLog) -> None:
    table = "kernels" if "kernels" in draft.tables else "spans"
    kernels, operators = table_of(draft, table), Operators(read_host_framework(file, notices))
    shapes = [operators[name].kernel_columns()["input_shapes"] for name in words(kernels["name"])]
    column = pa.array(shapes, pa.string()).dictionary_encode().take(codes(kernels["name"]))
    set_column(draft, table, "input_shapes", column)

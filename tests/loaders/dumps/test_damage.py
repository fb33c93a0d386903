"""Whatever has happened to a file's bytes, the result is a notice or a clear error."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samples.dumps import TIME, blocked, container, numbered, overflow_record
from tracelens.analysers.dumps.catalog import Catalog, Shelf
from tracelens.analysers.dumps.comparison import Criteria, compare_dumps
from tracelens.loaders.base import LoadContext, Source
from tracelens.loaders.dumps.loader import DumpLoader, MsprobeLoader
from tracelens.model.errors import UnreadableError
from tracelens.model.tables import make_table, with_all_columns
from tracelens.readers.files import RunFile
from tracelens.tasks.convert.one_file import convert_files
from tracelens.tasks.convert.options import DumpFile, Options
from tracelens.tasks.convert.output import OutputFolder

SLOTS = [
    blocked(numbered(2, 3, 1, 2, dtype="i1"), layout, 2, groups)
    for layout, groups in (("NC1HWC0", 1), ("FRACTAL_Z", 2), ("FRACTAL_NZ", 1), ("C1HWNCoC0", 1))
]
np.save(ARRAY := io.BytesIO(), numbered(2, 3))
TENSOR = {"dtype": "Float32", "shape": [2, 3], "Max": 1.5, "Min": -1, "data_name": "x.npy"}
FILES = {
    f"Add.v2.1.7.{TIME}": container(SLOTS[:2], SLOTS[2:], "Add"),
    f"Add.v1.1.7.{TIME}": container(SLOTS[:2], SLOTS[2:], "Add", version=1),
    f"Opdebug.Node_OpDebug.1.7.{TIME}": container([overflow_record(1)]),
    f"Add.a.1.7.{TIME}.output.0.ND.npy": ARRAY.getvalue(),
    "statistic.csv": b'Op Name,Timestamp,IO,Slot,Shape,Max Value\na,17,input,0,"(2,3)",1e5\na,18,output,0,(),nan\n',
    "dump.json": json.dumps({"data": {"Torch.add.0.forward": {"input_args": [TENSOR], "output": TENSOR}}}).encode(),
}


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    places = st.integers(0, min(len(data), 200) - 1) | st.integers(0, len(data) - 1)
    for place in draw(st.lists(places, max_size=3)):
        data[place] = draw(st.integers(0, 4) | st.integers(0, 255))
    first, second = sorted([draw(places), draw(places)])
    return draw(st.sampled_from([data, data, data[:second], data[:first] + data[second:] + data[first:second]]))


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=100)
@given(data=st.data())
def test_damaged_bytes_never_crash(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, name)).write_bytes(data.draw(damaged(FILES[name])))
        outcome = convert_files([DumpFile(path, name)], Options("NHWC"), OutputFolder(path.parent, path.parent))
        assert all(failure.reason.endswith(".") for failure in outcome.failures)
        loader = MsprobeLoader() if name == "dump.json" else DumpLoader()
        source, context, drafts = Source(name, [RunFile(path, name)]), LoadContext(path.parent), []
        with context.reading(source.files[0]):
            drafts = loader.load(source, context)
        assert drafts or list(context.notices)
        for draft in drafts:
            tables = {key: with_all_columns(key, make_table(key, columns)) for key, columns in draft.tables.items()}
            catalog = Catalog(name, [Shelf(0, tables["dump_tensors"], lambda place: loader.fetch(source, place))])
            for row in range(len(catalog)):
                with contextlib.suppress(UnreadableError):
                    tensor = catalog.tensor(row)
                    assert not tensor.has_values or list(catalog.values(row).shape) == tensor.shape
            assert not len(catalog) or compare_dumps(catalog, catalog, Criteria()).verdict != "different"

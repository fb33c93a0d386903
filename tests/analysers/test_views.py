import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from samples.tables import ask, columns, run_of
from tracelens import Kind
from tracelens.analysers.views import query_views, views_of
from tracelens.model.schemas.failures import CallState


def rows_of(run, name, *names):
    batches = views_of(run)[name].batches(with_arguments=False)
    tables = [pa.table({column: batch.values(column, batch.rows) for column in names}) for batch in batches]
    return [tuple(row.values()) for table in tables for row in table.to_pylist()]


def test_every_view_and_column_is_described(tmp_path):
    views = ask(query_views, run_of(tmp_path, {})).items
    missing = [view.name for view in views if not view.description]
    missing += [f"{view.name}.{column.name}" for view in views for column in view.columns if not column.description]
    assert missing == [], f"model/schemas/descriptions.toml lacks a line for {missing}"


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 30), st.integers(0, 20)), min_size=1, max_size=25))
def test_a_parent_is_the_nearest_span_above_that_contains_its_child(tmp_path_factory, events):
    given_spans = columns("lane start_ns duration_ns", *events)
    given_spans |= {"name": ["op"] * len(events), "kind": np.full(len(events), Kind.OPERATOR, np.int8)}
    lanes = columns("process thread pid tid", ("p", "a", "1", "1"), ("p", "b", "1", "2"))
    run = run_of(tmp_path_factory.mktemp("run"), {0: {"spans": given_spans, "lanes": lanes}})
    spans = rows_of(run, "spans", "thread", "depth", "start_ns", "duration_ns", "parent")
    for thread, depth, start, length, parent in spans:
        around = [
            (level, at) for lane, level, at, lasts, _ in spans
            if lane == thread and level < depth and at <= start and at + lasts >= start + length
        ]  # fmt: skip
        assert (None if parent is None else spans[parent][1:3]) == max(around, default=None)


def test_a_scalar_that_was_logged_again_is_marked(tmp_path):
    logged = columns("tag step value", ("loss", 1, 9.0), ("rate", 2, 0.1), ("loss", 2, 8.0), ("loss", 2, 7.0))
    run = run_of(tmp_path, {0: {"scalars": logged}})
    assert rows_of(run, "scalars", "value", "is_superseded") == [(9, False), (0.1, False), (8, True), (7, False)]


def test_a_plug_ins_table_with_clashing_types_costs_only_its_view(tmp_path):
    run = run_of(tmp_path, {0: {"own": {"a": [1]}, "other": {"b": [1]}}, 1: {"own": {"a": ["x"]}}})
    listed = {view.name: view for view in ask(query_views, run).items}
    assert "other types" in listed["own"].description
    assert [column.name for column in listed["other"].columns] == ["rank", "recording", "source", "b"]


def test_the_state_of_a_recorded_call_is_a_word(tmp_path):
    run = run_of(tmp_path, {0: {"flight_calls": {"state": [CallState.PENDING, CallState.FINISHED]}}})
    assert rows_of(run, "flight_calls", "state") == [("pending",), ("finished",)]

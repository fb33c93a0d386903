"""MindSpore's compiled graphs: in a summary's event, or alone in a .pb file."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from tracelens.loaders.base import LoadContext, Loader, Source
from tracelens.loaders.training.graph_values import Output, Value, read_output, read_value
from tracelens.loaders.training.messages import DEBUGGER_GRAPH_MESSAGES, GRAPH_MESSAGES
from tracelens.loaders.training.record_files import one_source_each
from tracelens.model.drafts import RecordingDraft
from tracelens.model.errors import UnreadableError
from tracelens.model.notices import NoticeLog
from tracelens.model.rows import columns_of
from tracelens.model.schemas.model_graph import CONSTANT, MINDSPORE_GRAPH, OPERATOR, PARAMETER, ModelNodeRow
from tracelens.model.vocabulary.graph_operators import is_summary_tag
from tracelens.readers.files import RunFile, head_of
from tracelens.readers.protobuf import MessageError, Schema, text

MAX_GRAPH_BYTES = 512 * 2**20
MAX_SCOPE_DEPTH = 64

# A model's version, domain and own version, which may be absent, and then a graph that begins with a node.
_MODEL_BEGINS = re.compile(rb"(\x08.)?(\x12.[ -~]*?)?(\x18.)?\x22[\x80-\xff]{0,4}[\0-\x7f]\x0a", re.DOTALL).match
_NODE_TAG = b"\x0a"
_UNREADABLE_VALUE = Value("unreadable", "", False, ())
_UNREADABLE_OUTPUT = Output("", "[]")


class GraphFileLoader(Loader):
    name = MINDSPORE_GRAPH
    looks_for = "MindSpore graphs (ms_output*.pb)"

    def find(self, files: Sequence[RunFile]) -> Iterable[Source]:
        return one_source_each(file for file in files if file.name.endswith(".pb") and _is_graph_file(file))

    def load(self, source: Source, context: LoadContext) -> Iterable[RecordingDraft]:
        (file,) = source.files
        content = file.content(MAX_GRAPH_BYTES, "graphs")
        is_bare = content.startswith(_NODE_TAG)
        try:
            graph = GRAPH_MESSAGES.parse("Graph", content) if is_bare else GRAPH_MESSAGES.parse("Model", content).graph
        except MessageError as error:
            raise UnreadableError("The file is cut short, or is no MindSpore graph.") from error
        is_debuggers = is_bare or graph.HasField("root_name") or "trace_code" in file.path.name
        messages = DEBUGGER_GRAPH_MESSAGES if is_debuggers else GRAPH_MESSAGES
        rows = GraphReader(messages, context.notices, file.name).rows(graph)
        draft = RecordingDraft(is_rankless=True)
        if rows:
            draft.tables[ModelNodeRow.table_name] = columns_of(rows)
        else:
            context.notices.add("empty_file", "info", "The file holds no operators.", file.name)
        return [draft]


def _is_graph_file(file: RunFile) -> bool:
    """Many programs write .pb files, so the content decides wherever the name is not MindSpore's."""
    return file.path.name.startswith("ms_output") or bool(_MODEL_BEGINS(head_of(file, 256)))


class GraphReader:
    """Most operators share their attributes and types with many others, so each distinct one is decoded once."""

    def __init__(self, messages: Schema, notices: NoticeLog, file_name: str, offset: int = 0) -> None:
        self._messages = messages
        self._notices = notices
        self._file_name = file_name
        self._offset = offset
        self._value = cache(self._read_value)
        self._output = cache(self._read_output)
        self._attributes = cache(self._read_attributes)

    def rows(self, graph: Any) -> list[ModelNodeRow]:
        """Empty for a graph without operators."""
        named = [self._operator(node) for node in graph.nodes if node.name]
        self._warn("Operators without a name were dropped.", len(graph.nodes) - len(named))
        operators = [row for row in named if row.scope.count("/") < MAX_SCOPE_DEPTH]
        self._warn(f"Operators more than {MAX_SCOPE_DEPTH} scopes deep were dropped.", len(named) - len(operators))
        if not operators:
            return []
        parameters = [self._parameter(each) for each in graph.parameters if each.name]
        constants = [self._constant(each) for each in graph.constants if each.name]
        return [*operators, *parameters, *constants]

    def _operator(self, node: Any) -> ModelNodeRow:
        key, scope, kind, name = map(text, (node.name, node.scope, node.type, node.full_name))
        has_full_name = bool(name) and not is_summary_tag(name)
        if not has_full_name:
            name = key if "/" in key else f"{scope}/{kind}-op{key}".removeprefix("/")
        inputs = {text(each.name): each.is_control for each in node.inputs}
        attributes, attribute_messages = self._attributes(tuple(node.attributes))
        output = self._output(node.output)
        return ModelNodeRow(
            graph=self._offset,
            role=OPERATOR,
            key=key,
            name=name,
            has_full_name=has_full_name,
            scope=scope,
            type=kind,
            instance=text(node.instance),
            inputs=tuple(inputs),
            control_inputs=tuple(each for each, is_control in inputs.items() if is_control),
            output_index=node.output_index,
            output_type=output.type,
            output_shapes=output.shapes,
            attributes=attributes,
            attribute_messages=attribute_messages,
            stack=text(node.stack) or None,
        )

    def _parameter(self, parameter: Any) -> ModelNodeRow:
        name, output = text(parameter.name), self._output(parameter.content)
        return ModelNodeRow(
            graph=self._offset,
            role=PARAMETER,
            key=name,
            name=name,
            type="Parameter",
            output_type=output.type,
            output_shapes=output.shapes,
            attributes="{}",
            attribute_messages="{}",
        )

    def _constant(self, constant: Any) -> ModelNodeRow:
        name, value = text(constant.name), self._value(constant.content)
        return ModelNodeRow(
            graph=self._offset,
            role=CONSTANT,
            key=name,
            name=name,
            type="Const",
            output_shapes=json.dumps([value.shape]),
            attributes=json.dumps({"value": value.short}),
            attribute_messages=json.dumps({name: value.message}),
        )

    def _read_attributes(self, payloads: tuple[bytes, ...]) -> tuple[str, str]:
        values = {}
        for payload in payloads:
            try:
                attribute = self._messages.parse("Named", payload)
            except MessageError:
                self._warn_of_damage()
            else:
                values[text(attribute.name)] = self._value(attribute.content)
        short = {name: value.short for name, value in values.items()}
        messages = {name: value.message for name, value in values.items() if not value.is_too_long}
        return json.dumps(short), json.dumps(messages)

    def _read_value(self, payload: bytes) -> Value:
        try:
            return read_value(self._messages, payload)
        except MessageError:
            self._warn_of_damage()
            return _UNREADABLE_VALUE

    def _read_output(self, payload: bytes) -> Output:
        try:
            return read_output(self._messages, payload)
        except MessageError:
            self._warn_of_damage()
            return _UNREADABLE_OUTPUT

    def _warn_of_damage(self) -> None:
        self._warn("An attribute, constant or type in the graph cannot be read.")

    def _warn(self, message: str, count: int = 1) -> None:
        self._notices.add("invalid_row", "warning", message, self._file_name, count)

"""The public interface as a set of facts, of which none may be lost. Run this file to record additions."""

import inspect
import json
import sys
import tempfile
from enum import Enum
from pathlib import Path

import typer.main
from pydantic import BaseModel

import tracelens
from tracelens.api.app import create_app
from tracelens.cli.commands import command_line
from tracelens.client import Client

OPENAPI = Path(__file__).parents[2] / "docs" / "openapi.json"
NAMES = Path(__file__).with_name("names.txt")
# What the routes need of the facade is not promised to notebooks.
PROMISED = {
    "Workspace": {"close", "watch", "runs", "run"},
    "Run": {"info", "load", "report", "analyse", "table", "compare", "export", "annotate", "annotation", "query"},
}
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "maxLength", "maxItems", "pattern")


def current_openapi():
    with tempfile.TemporaryDirectory() as folder, tracelens.Workspace(folder, data_dir=folder) as workspace:
        return create_app(workspace, 0).openapi()


def schema_facts(schema, place, document, *, is_input, within=(), is_choice=False):
    """Inputs may become more lenient and answers may gain fields; anything else changes a fact."""
    if reference := schema.get("$ref"):
        if reference not in within:
            target = document["components"]["schemas"][reference.rpartition("/")[2]]
            yield from schema_facts(
                target, place, document, is_input=is_input, within=(*within, reference), is_choice=is_choice
            )
        return
    choices = schema.get("anyOf", [])
    parts = [(choice, place) for choice in choices]
    parts += [(part, f"{place}.{name}") for name, part in schema.get("properties", {}).items()]
    parts += [
        (schema[key], f"{place}[]") for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)
    ]
    for part, where in parts:
        yield from schema_facts(part, where, document, is_input=is_input, within=within, is_choice=where == place)
    if "type" in schema:
        yield f"{place} may be {schema['type']}"
    yield from (f"{place} may be {value!r}" for value in schema.get("enum", ()))
    if is_input:
        yield from (f"{place} has {key} {schema[key]}" for key in (*_BOUNDS, "default") if key in schema)
        if "properties" in schema:
            yield f"{place} requires {sorted(schema.get('required', ()))}"
    else:
        yield from (f"{place} always has {name}" for name in schema.get("required", ()))
        if not is_choice:
            yield f"{place} is only {sorted(choice.get('type', 'object') for choice in choices or [schema])}"


def http_facts(document):
    facts = set()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route, parameters = f"{method.upper()} {path}", operation.get("parameters", [])
            facts.add(f"{route} is {operation['operationId']}")
            facts.add(f"{route} requires {sorted(item['name'] for item in parameters if item.get('required'))}")
            for item in parameters:
                facts.update(schema_facts(item["schema"], f"{route} ?{item['name']}", document, is_input=True))
            bodies = {status: body for status, body in operation["responses"].items() if status.startswith("2")}
            for name, body in (bodies | {"request": operation.get("requestBody", {})}).items():
                for media_type, content in body.get("content", {}).items():
                    place = f"{route} {name} {media_type} "
                    facts.update(
                        [place, *schema_facts(content.get("schema", {}), place, document, is_input=name == "request")]
                    )
    return facts


def signature_facts(name, function):
    parameters = [item for item in inspect.signature(function).parameters.values() if item.name != "self"]
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    required = [item.name for item in parameters if item.default is item.empty and item.kind not in variable]
    yield f"{name}({', '.join(required)})"
    for position, item in enumerate(parameters):
        yield f"{name} takes {item.name}" + (f" at {position}" if item.kind < item.VAR_POSITIONAL else "")


def python_facts():
    for name, value in {name: getattr(tracelens, name) for name in tracelens.__all__}.items() | {
        ("client.Client", Client)
    }:
        yield name
        if not isinstance(value, type):
            yield from signature_facts(name, value)
        elif issubclass(value, Enum):
            yield from (f"{name}.{member.name} = {member.value}" for member in value)
        elif issubclass(value, BaseModel):
            yield from (f"{name}.{field}" for field in value.model_fields)
        elif issubclass(value, Exception):
            yield f"{name} has the code {value.code}"
        else:
            yield from class_facts(name, value)


def class_facts(name, value):
    # Users are handed these; they never make one.
    if name not in ("Run", "RunData", "Recording") and not getattr(value, "_is_protocol", False):
        yield from signature_facts(name, value)
    yield from (f"{name}.{field}" for field in inspect.get_annotations(value))
    for member, method in vars(value).items():
        if not member.startswith("_") and member in PROMISED.get(name, {member}):
            yield from (
                signature_facts(f"{name}.{member}", method) if inspect.isfunction(method) else [f"{name}.{member}"]
            )


def commands():
    return typer.main.get_command(command_line()).commands


def variables_of(parameter):
    return [parameter.envvar] if isinstance(parameter.envvar, str) else list(parameter.envvar or ())


def command_facts():
    for name, command in commands().items():
        yield f"tracelens {name} requires {sorted(item.name for item in command.params if item.required)}"
        for item in command.params:
            yield from (f"tracelens {name} {word}" for word in (*item.opts, *variables_of(item)))


def current_names():
    return {*python_facts(), *command_facts()}


def recorded():
    return http_facts(json.loads(OPENAPI.read_text(encoding="utf-8"))), set(NAMES.read_text().splitlines())


if __name__ == "__main__":
    document, names = current_openapi(), current_names()
    if OPENAPI.exists() and (lost := set().union(*recorded()) - http_facts(document) - names):
        sys.exit(
            "\n".join(
                ["These no longer hold. If no program can break, delete both records and run again:", *sorted(lost)]
            )
        )
    OPENAPI.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    NAMES.write_text("\n".join(sorted(names)) + "\n")

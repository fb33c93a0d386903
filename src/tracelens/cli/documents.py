"""A small document model, printed as terminal text, Markdown or HTML. Every string in it is plain text."""

import html
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from tracelens.cli.charts import Chart, as_svg
from tracelens.cli.options import Format
from tracelens.cli.terminal import printable, write_bytes, write_utf8

_PIPE_WIDTH = 140
_ENTRY_INDENT = 11
_ROWS_UNFOLDED = 32
_LONG_CELL = 24
_HEAD = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_STYLE = (
    ":root{color-scheme:light dark}body{font:14px/1.45 system-ui,sans-serif;max-width:60rem;margin:2rem auto;"
    "padding:0 1rem}h1{font-size:20px}h2{font-size:16px;margin:2rem 0 .5rem}h1,h2,p{overflow-wrap:anywhere}"
    "h3{font-size:14px;margin:1rem 0 .25rem}dl{display:grid;grid-template-columns:4rem 1fr;margin:0}"
    "dt{opacity:.7}dd{margin:0;overflow-wrap:anywhere}"
    "svg{display:block;max-width:100%;margin:.75rem 0}summary{cursor:pointer}"
    "table{border-collapse:collapse;width:100%;font-size:13px}th{font-weight:500;opacity:.7}"
    "th,td{padding:.25rem .5rem;border-bottom:1px solid #8884;text-align:left}td.long{overflow-wrap:anywhere}"
    ".number{text-align:right;font-variant-numeric:tabular-nums}td.number{white-space:nowrap}"
)


@dataclass(frozen=True)
class Entry:
    """A heading with labelled lines below it, such as a finding with its cause and advice."""

    heading: str
    lines: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Section:
    """`text_columns` are aligned left and may be long; the others hold numbers. Only HTML has the chart."""

    title: str
    paragraphs: Sequence[str | Entry] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    text_columns: Sequence[int] = ()
    chart: Chart | None = None


@dataclass(frozen=True)
class Document:
    title: str
    sections: Sequence[Section]


def print_answer(answer: BaseModel, output: Format, document: Callable[[], Document]) -> None:
    if output is Format.JSON:
        write_utf8(answer.model_dump_json())
    else:
        print_document(document(), output)


def print_document(document: Document, output: Format) -> None:
    if output is Format.TEXT:
        _print_text(document)
    else:
        write_utf8(as_markdown(document) if output is Format.MARKDOWN else as_html(document))


def as_markdown(document: Document) -> str:
    def text(value: str) -> str:
        # An entity keeps @names and #numbers from becoming mentions in a pull request.
        escaped = re.sub(r"[\\`*_\[\]<>|~&$]", r"\\\g<0>", printable(value))
        return re.sub(r"[@#]|:(?=//)", r"\g<0>&#8203;", escaped)

    lines = [f"# {text(document.title)}"]
    for section in document.sections:
        lines += ["", f"## {text(section.title)}"]
        for paragraph in section.paragraphs:
            if isinstance(paragraph, Entry):
                lines += ["", f"**{text(paragraph.heading)}**", ""]
                lines += [f"- {label}: {text(line)}" for label, line in paragraph.lines]
            else:
                lines += ["", text(paragraph)]
        if section.rows:
            rule = [":--" if column in section.text_columns else "--:" for column in range(len(section.header))]
            rows = [map(text, section.header), rule, *(map(text, row) for row in section.rows)]
            lines += ["", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines)


def as_html(document: Document) -> str:
    def tag(name: str, value: str, attributes: str = "") -> str:
        return f"<{name}{attributes}>{html.escape(printable(value))}</{name}>"

    def row(name: str, cells: Sequence[str], section: Section) -> str:
        classes = [
            ' class="number"' if column not in section.text_columns else ' class="long"' * (len(cell) > _LONG_CELL)
            for column, cell in enumerate(cells)
        ]
        return f"<tr>{''.join(map(tag, [name] * len(cells), cells, classes))}</tr>"

    def block(paragraph: str | Entry) -> str:
        if isinstance(paragraph, str):
            return tag("p", paragraph)
        lines = "".join(tag("dt", label) + tag("dd", line) for label, line in paragraph.lines)
        return f"{tag('h3', paragraph.heading)}<dl>{lines}</dl>"

    parts = [_HEAD, tag("title", document.title)]
    parts += [f"<style>{_STYLE}</style>", tag("h1", document.title)]
    for section in document.sections:
        parts += [tag("h2", section.title), *map(block, section.paragraphs)]
        parts += [as_svg(section.chart)] if section.chart else []
        if section.rows:
            body = (row("td", cells, section) for cells in section.rows)
            table = ["<table>", row("th", section.header, section), *body, "</table>"]
            if len(section.rows) > _ROWS_UNFOLDED:
                table = ["<details>", tag("summary", f"All {len(section.rows):,} rows"), *table, "</details>"]
            parts += table
    return "\n".join([*parts, "</html>"])


def _print_text(document: Document) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    console.begin_capture()
    console.print(Text(printable(document.title), style="bold underline"))
    for section in document.sections:
        console.print(Text("\n" + printable(section.title), style="bold"))
        for paragraph in section.paragraphs:
            if isinstance(paragraph, str):
                console.print(Text(printable(paragraph)))
                continue
            console.print(Text(printable(paragraph.heading), style="bold"))
            for label, line in paragraph.lines:
                opening = f"   {label}:".ljust(_ENTRY_INDENT)
                wrapped = textwrap.fill(
                    printable(line),
                    max(console.width, 40),
                    initial_indent=opening,
                    subsequent_indent=" " * _ENTRY_INDENT,
                )
                console.print(Text(wrapped))
        if section.rows:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
            for column, title in enumerate(section.header):
                is_text = column in section.text_columns
                widest = max(len(cells[column]) for cells in section.rows)
                justify = "left" if is_text else "right"
                table.add_column(Text(title), justify=justify, overflow="fold", min_width=min(widest, 18))  # type: ignore[arg-type]
            for cells in section.rows:
                table.add_row(*(Text(printable(cell)) for cell in cells))
            console.print(table)
    write_bytes(console.end_capture().encode(console.encoding, "backslashreplace"))

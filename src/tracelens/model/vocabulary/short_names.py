"""Kernel names as people can read them in a table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from tracelens.model.vocabulary.kernels import is_graph_node

_LONGEST_READ = 20_000
_WIDEST_HINT = 24
# Each is replaced in turn in a C++ name.
_CLUTTER = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^std::enable_if<.*?>::type ", ""),
        (r"\bvoid |\(anonymous namespace\)::|\bat::native::|::operator ?\(\)\(\) const", ""),
        # Of nested lambdas, only the innermost one's parameter says something: the type that the kernel is for.
        (r"::[{\[]lambda\((?:int)?\)(?:#\d+| \(instance \d+\))[}\]]", ""),
        (r"::[{\[]lambda\(([^(),]*)[^()]*\)(?:#\d+| \(instance \d+\))[}\]]", r"[\1]"),
        (r"\([^()&*]*[&*][^()]*\)", ""),
        (r", (?:std::array|at::detail::Array)<char ?\*, [^<>]*>", ""),
        (r"\([\w: ]{1,60}\)(?=-?\d)", ""),
        (r" >", ">"),
    )
]
_CPP_FUNCTION = re.compile(r"void |\(anonymous namespace\)::|[\w:]+[<(].*\)$")
_NAMESPACES = re.compile(r"\b(?:\w{1,60}::)+")
_WORD = re.compile(r"[A-Za-z0-9]+")
# The Itanium ABI writes a name as its length and its letters, and a number as L, its type, its digits and E.
_MANGLED_PART = re.compile(r"L([a-z])(n?\d+)E|(DF16[b_])|[ST][0-9A-Z]*_|(\d{1,4})")


def short_names(names: Iterable[str], width: int) -> dict[str, str]:
    """Names that differ still do. One that would look like another gets the first word in which they differ."""
    whole = {name: readable(name) for name in names}
    short = {name: _cut(text, width) for name, text in whole.items()}
    for twins in _looking_alike(short):
        hints = _differences({name: whole[name] for name in twins})
        for number, name in enumerate(twins, 1):
            hint = hints[name] if len(set(hints.values())) == len(twins) else f"#{number}"
            short[name] = f"{_cut(whole[name], width - len(hint) - 3)} [{hint}]"
    for twins in _looking_alike(short):
        short |= {name: f"{short[name]} #{number}" for number, name in enumerate(twins, 1)}
    return short


def readable(name: str) -> str:
    """A C++ kernel without its mangling, parameters and inner namespaces. Any other name stays as it is."""
    name = name[:_LONGEST_READ]
    if name.startswith("_Z"):
        return _demangled(name)
    if not _CPP_FUNCTION.match(name):
        return name
    text = _without_parameters(name)
    for pattern, replacement in _CLUTTER:
        text = pattern.sub(replacement, text)
    function, bracket, arguments = text.partition("<")
    return function + bracket + _NAMESPACES.sub("", arguments)


def _without_parameters(name: str) -> str:
    if not name.endswith(")"):
        return name
    depth = 0
    for position in reversed(range(len(name))):
        depth += {")": 1, "(": -1}.get(name[position], 0)
        if not depth:
            return name[:position]
    return name


def _demangled(name: str) -> str:
    """The function, and the names and numbers among its template arguments, flattened.

    A whole demangling can be exponentially longer than its name, and would be cut off anyway.
    """
    position = len(name) - len(name[2:].lstrip("NKL"))
    function = []
    while length := re.match(r"L?(\d{1,4})", name[position : position + 5]):
        start = position + length.end()
        position = start + int(length[1])
        function.append(name[start:position])
        if not name.startswith("_ZN"):
            break
    text = "::".join(part for part in function if not part.startswith("_GLOBAL__N")).removeprefix("at::native::")
    if not text:
        return name
    return f"{text}<{', '.join(_arguments(name, position)) or '...'}>" if name[position:].startswith("I") else text


def _arguments(name: str, position: int) -> Iterator[str]:
    # A kernel returns void, which ends its template arguments.
    while (part := _MANGLED_PART.search(name, position)) and "Ev" not in name[max(position - 1, 0) : part.start()]:
        position = part.end()
        number_type, number, half, length = part.groups()
        if number_type == "b":
            yield "false" if number == "0" else "true"
        elif number:
            yield number.replace("n", "-")
        elif half:
            yield "bf16" if half.endswith("b") else "fp16"
        elif length and name[position : position + 1].isidentifier():
            position += int(length)
            # A name that another follows at once is a namespace.
            if not name[position : position + 1].isdigit():
                yield name[part.end() : position]


def _cut(text: str, width: int) -> str:
    if len(text) <= width:
        return text
    # A graph's nodes share their outer scopes.
    return f"...{text[3 - width :]}" if is_graph_node(text) else f"{text[: width - 3]}..."


def _looking_alike(short: dict[str, str]) -> list[list[str]]:
    names_of: dict[str, list[str]] = defaultdict(list)
    for name, text in short.items():
        names_of[text].append(name)
    return [names for names in names_of.values() if len(names) > 1]


def _differences(texts: dict[str, str]) -> dict[str, str]:
    """For each name, its words at the first places that tell more of the names apart."""
    hints: list[tuple[str, ...]] = [()] * len(texts)
    for words in zip_longest(*map(_WORD.findall, texts.values()), fillvalue="-"):
        longer = [(*hint, word) for hint, word in zip(hints, words, strict=True)]
        if len(set(longer)) > len(set(hints)):
            hints = longer
    return {name: " ".join(hint)[:_WIDEST_HINT] for name, hint in zip(texts, hints, strict=True)}

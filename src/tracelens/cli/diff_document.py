"""The comparison of two dumps, as a document."""

from collections.abc import Iterator

from tracelens.analysers.dumps.comparison import DumpComparison
from tracelens.analysers.dumps.pairs import TensorPair
from tracelens.cli.documents import Document, Section
from tracelens.model.units import UNKNOWN

_VERDICTS = {
    "same": "The dumps agree.",
    "different": "The dumps differ.",
    "incomplete": "No compared tensor differs, but not all could be compared.",
}


def diff_document(result: DumpComparison) -> Document:
    return Document(f"{result.left} against {result.right}", list(_sections(result)))


def _sections(result: DumpComparison) -> Iterator[Section]:
    yield Section("Verdict", list(_verdict(result)))
    if result.pairs:
        header = ["Tensor", "Outcome", "Cosine", "Max abs error", "Max rel error", "Within 0.1%", "Within 0.5%"]
        rows = [[pair.label, _outcome(pair), *_figures(pair)] for pair in result.pairs]
        yield Section("Pairs, in order of execution", _more(len(rows), result.total), header, rows, (0, 1))
    for side, tensors, count in (
        (result.left, result.only_left, result.only_left_count),
        (result.right, result.only_right, result.only_right_count),
    ):
        if tensors:
            rows = [[tensor.label, tensor.file] for tensor in tensors]
            yield Section(f"Unpaired: only in {side}", _more(len(rows), count), ["Tensor", "File"], rows, (0, 1))
    for side, notices in ((result.left, result.left_notices), (result.right, result.right_notices)):
        if notices:
            yield Section(f"Notices of {side}", [f"{notice.file}: {notice.message}" for notice in notices])


def _verdict(result: DumpComparison) -> Iterator[str]:
    yield _VERDICTS[result.verdict]
    if first := result.first_difference:
        yield f"First difference: {first.label}. {first.detail}"
    if origin := result.first_non_finite:
        sides = {"left": result.left, "right": result.right, "both": "both"}
        yield f"First NaN or infinity, in {sides[origin.side]}: {origin.label}. {origin.detail}"
    yield from result.caveats
    yield (
        f"Pairs: {result.pair_count}. Differing beyond rtol {result.rtol:g} and atol {result.atol:g}: "
        f"{result.differing_count}. Not comparable: {result.uncompared_count}. "
        f"Unpaired: {result.only_left_count + result.only_right_count}."
    )
    if result.by_statistics_count:
        yield f"Pairs compared by their recorded statistics alone: {result.by_statistics_count}."


def _outcome(pair: TensorPair) -> str:
    if pair.outcome == "values" and pair.metrics:
        return f"{pair.metrics.differing_count:,} of {pair.metrics.count:,} differ"
    return "same" if pair.outcome == "same" else pair.detail


def _figures(pair: TensorPair) -> list[str]:
    formats = {
        "cosine": ".6f",
        "max_absolute_error": ".4g",
        "max_relative_error": ".4g",
        "one_thousandth_ratio": ".2%",
        "five_thousandths_ratio": ".2%",
    }
    values = {name: getattr(pair.metrics, name) if pair.metrics else None for name in formats}
    return [UNKNOWN if value is None else format(value, formats[name]) for name, value in values.items()]


def _more(shown: int, total: int) -> list[str]:
    return [f"The first {shown} of {total}; --top 0 shows all."] if shown < total else []

"""Findings about a single dump."""

from collections.abc import Iterator

import numpy as np

from tracelens.analysers.dumps.catalog import DumpTensor, catalog_of
from tracelens.analysers.dumps.non_finite import search_non_finite
from tracelens.analysers.dumps.overflows import OverflowsQuery, dump_overflows
from tracelens.model.findings import Evidence, Finding
from tracelens.store.reader import RunData

_SEARCH = "dumps/non-finite"


def non_finite_findings(run: RunData, budget_gib: float) -> Iterator[Finding]:
    catalog = catalog_of(run)
    search = search_non_finite(catalog, np.arange(len(catalog)), budget_gib * 2**30)
    if origin := search.first_non_finite:
        where = "first appears, of what can be read," if search.unknown_outputs else "first appears"
        message = f"NaN or infinity {where} in {origin.label}. {origin.detail}"
        advice = "Look at the range of its inputs. Clamp them, add an epsilon, or run the operator in float32."
        yield _about(origin, [message, *search.caveats], advice)
    elif inherited := search.first_inherited:
        message = f"NaN or infinity arrives in {inherited.label}, and no dumped operator was seen to make it."
        advice = "Dump earlier iterations or more operators, and check the input data."
        yield _about(inherited, [message, *search.caveats], advice)
    elif not search.is_complete:
        yield Finding(
            code="non_finite_operator",
            severity="info",
            message=f"The first {budget_gib:g} GiB of dumped outputs are finite. The rest was not read.",
            advice=f"Ask for the analysis {_SEARCH}, which reads them all, or raise this finding's threshold.",
            ranks=[],
            evidence={"read_bytes": int(budget_gib * 2**30)},
            analysis=_SEARCH,
        )
    elif search.caveats and (search.unknown_outputs or catalog.unlisted_damage):
        yield Finding(
            code="non_finite_operator",
            severity="info",
            message=" ".join(["The outputs that can be read are finite.", *search.caveats]),
            advice="Copy the damaged files again, or dump again and let the job end by itself.",
            ranks=[],
            evidence={"unknown_outputs_count": search.unknown_outputs},
            analysis=_SEARCH,
        )


def _about(tensor: DumpTensor, sentences: list[str], advice: str) -> Finding:
    evidence: Evidence = tensor.place() | {"tensor_id": tensor.id}
    return Finding(
        code="non_finite_operator",
        severity="error",
        message=" ".join(sentences),
        advice=advice,
        ranks=[tensor.rank],
        evidence=evidence,
        analysis=_SEARCH,
    )


def overflow_findings(run: RunData, threshold: float) -> Iterator[Finding]:
    page = dump_overflows(run, OverflowsQuery(limit=1))
    if page.total <= threshold:
        return
    first = page.items[0]
    task = f"task {first.task_id} of stream {first.stream_id}"
    operator = " ".join(filter(None, (first.op_type, first.op_name))) or f"{task}, whose operator was not dumped"
    when = "" if first.iteration is None else f" in iteration {first.iteration}"
    yield Finding(
        code="operator_overflow",
        severity="warning",
        message=f"The device's first overflow record, of {page.total}, names {operator}{when} ({first.unit}).",
        advice="Lower the loss scale, or run the operator in float32 or bfloat16.",
        ranks=[first.rank],
        evidence=first.model_dump(exclude={"tensors", "record", "file"}) | {"overflow_count": page.total},
        analysis="dumps/overflows",
    )

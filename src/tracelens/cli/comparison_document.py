"""A comparison as a document for people, and as JUnit XML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from xml.etree import ElementTree

from tracelens.cli.charts import RED, Bars, Lines, Series
from tracelens.cli.documents import Document, Section
from tracelens.cli.report_charts import ranking_chart
from tracelens.cli.report_document import NAME_WIDTH, shortened
from tracelens.cli.terminal import printable
from tracelens.model.answers.comparison import BudgetCheck, Cause, Comparison, Differences, MetricName, WorkChange
from tracelens.model.units import UNKNOWN, duration, size
from tracelens.model.vocabulary.short_names import short_names

_CAUSE_WIDTH = 70
_SHAPES_SHOWN = 3
# A shape is shown if it holds this part of its operator's change.
_OF_ITS_OPERATOR = 0.1
_TITLES: dict[MetricName, str] = {
    "step_time_ns": "Step time",
    "compute_ns": "Compute",
    "communication_ns": "All communication",
    "exposed_communication_ns": "Exposed communication",
    "exposed_communication_share": "Exposed communication, of the window",
    "exposed_memory_ns": "Exposed copies",
    "idle_ns": "Idle",
    "peak_memory_bytes": "Peak memory",
    "tflops_per_s": "TFLOP/s",
    "slowest_link_gb_per_s": "Slowest link, GB/s",
    "recording_ns": "Length of the recording",
}


def comparison_document(result: Comparison) -> Document:
    per = "per step" if result.step_time.has_steps else "over the recording"
    names = _names([*result.causes, *result.changes])
    costs = ["Rank", "Name", "Kind", "Baseline", "Candidate", "Change"]
    causes = [_costs(item, names) for item in result.causes]
    victims = [[str(item.rank), shortened(item.name), _gain(item.delta_ns_per_step)] for item in result.victims]
    budgets = [[item.name, item.limit, _found(item), "met" if item.is_met else "BROKEN"] for item in result.budgets]
    changes = [[*_costs(item, names), item.status] for item in result.changes]
    links = [
        [
            f"{item.src} to {item.dst}",
            item.transport,
            *map(_rate, (item.baseline_gb_per_s, item.candidate_gb_per_s)),
            _percent(item.change),
        ]
        for item in result.links
    ]
    owners = [
        [
            str(item.rank),
            item.owner or "(no known owner)",
            size(item.baseline_bytes),
            size(item.candidate_bytes),
            f"{'+' if item.delta_bytes > 0 else ''}{size(item.delta_bytes)}",
        ]
        for item in result.owners
    ]
    findings = [[item.code, item.message] for item in result.new_findings]

    def ranking(key: str, title: str, header: Sequence[str], rows: list[list[str]], texts: Sequence[int]) -> Section:
        return Section(_ranking_title(title, len(rows), result.rows_omitted.get(key, 0)), (), header, rows, texts)

    sections = [
        _phases(result),
        replace(
            ranking("causes", f"Causes, in self time {per}", costs, causes, (1, 2)), chart=_causes_chart(result.causes)
        ),
        ranking("victims", "Ranks that only wait", ["Rank", "Waits in", "Change"], victims, (1,)),
        Section("Budgets", (), ["Budget", "Limit", "Candidate", "Result"], budgets, (0, 3)),
        _notices(result, is_info=False),
        _figures(result, per),
        _operators(result, per),
        ranking("changes", "Operators and kernels that changed", [*costs, "Status"], changes, (1, 2, 6)),
        ranking("links", "Links, in GB/s", ["Ranks", "Transport", *costs[3:]], links, (0, 1)),
        ranking("owners", "Owners of memory at the peak", ["Rank", "Owner", *costs[3:]], owners, (1,)),
        ranking("new_findings", "New findings", ["Code", "Message"], findings, (0, 1)),
        _notices(result, is_info=True),
    ]
    verdict = Section(result.verdict.capitalize(), [result.summary, _evidence(result)], chart=_steps_chart(result))
    return _document(result, verdict, sections)


def differences_document(found: Differences) -> Document:
    per = "per step" if found.per == "step" else "over the recording"
    sections = [
        _notices(found, is_info=False),
        _figures(found, per),
        _operators(found, per),
        _notices(found, is_info=True),
    ]
    return _document(found, Section("No verdict", [found.summary]), sections)


def _document(result: Comparison | Differences, verdict: Section, sections: Sequence[Section]) -> Document:
    title = f"TraceLens: {result.candidate.name} against {result.baseline.name}"
    return Document(title, [verdict, *(section for section in sections if section.rows)])


def _ranking_title(title: str, shown: int, omitted: int) -> str:
    return f"{title} (top {shown} of {shown + omitted:,})" if omitted else title


def _notices(result: Comparison | Differences, *, is_info: bool) -> Section:
    chosen = [notice for notice in result.notices if (notice.severity == "info") == is_info]
    rows = [[notice.severity, notice.file or UNKNOWN, notice.message] for notice in chosen]
    return Section("Notices" if is_info else "Warnings", (), ["Severity", "File", "Message"], rows, (0, 1, 2))


def _figures(result: Comparison | Differences, per: str) -> Section:
    rows = [
        [_TITLES[item.name], _value(item.name, item.baseline), _value(item.name, item.candidate), _percent(item.change)]
        for item in result.metrics
        if item.baseline is not None or item.candidate is not None
    ]
    return Section(
        "Figures", (), [f"{per.capitalize()}, on the worst rank", "Baseline", "Candidate", "Change"], rows, (0,)
    )


def _phases(result: Comparison) -> Section:
    rows = [
        [
            str(time.phase),
            duration(time.baseline_ns),
            duration(time.candidate_ns),
            _percent(time.change),
            "REGRESSION" if time.is_regression else "pass",
        ]
        for time in result.by_phase
    ]
    return Section("Steps of like tokens", (), ["Phase", "Baseline", "Candidate", "Change", "Result"], rows, (0, 4))


def _operators(result: Comparison | Differences, per: str) -> Section:
    changes = [change for change in result.by_operator if change.delta_ns_per_step]
    names = short_names((change.name for change in changes), NAME_WIDTH)

    def rows() -> Iterator[list[str]]:
        for change in changes:
            yield [names[change.name], *_work(change)]
            for shape in change.shapes[:_SHAPES_SHOWN]:
                if abs(shape.delta_ns_per_step) >= _OF_ITS_OPERATOR * abs(change.delta_ns_per_step):
                    yield [shortened(f"  {_tensors(shape.input_shapes)}"), *_work(shape)]

    title = _ranking_title(f"Device time by operator, {per}", len(changes), result.rows_omitted.get("by_operator", 0))
    header = ["Operator, and its input shapes", "Baseline", "Candidate", "Change", "Kernels"]
    return Section(title, (), header, list(rows()), (0,))


def _tensors(shapes: str | None) -> str:
    return " ".join(f"[{shape}]" for shape in (shapes or "").split(";") if shape) or "(no shapes)"


def _work(change: WorkChange) -> list[str]:
    counts = dict.fromkeys(f"{count:,g}" for count in (change.baseline_kernels, change.candidate_kernels))
    return [
        duration(change.baseline_ns),
        duration(change.candidate_ns),
        _gain(change.delta_ns_per_step),
        " to ".join(counts),
    ]


def _names(items: Sequence[Cause]) -> dict[str, str]:
    kernels = short_names((item.name for item in items if item.kind in ("kernel", "communication")), _CAUSE_WIDTH)
    return {item.name: kernels.get(item.name) or shortened(item.name) for item in items}


def comparison_junit(result: Comparison) -> str:
    """One test for the step time, and one for each budget."""
    names = _names(result.causes)
    causes = [f"Rank {item.rank}: {names[item.name]} {_gain(item.delta_ns_per_step)}" for item in result.causes]
    cases = [("step time", not result.step_time.is_regression, [result.summary, _evidence(result), *causes])]
    if not result.step_time.is_timed:
        cases = [("memory", result.verdict == "pass", [result.summary])]
    for check in result.budgets:
        name = check.name if check.metric else f"{check.name}: {check.limit}"
        against = f"The candidate has {_found(check)}; the budget is {check.limit}."
        named = [f"Findings with the code {check.limit}: {check.value}."]
        cases.append((name, check.is_met, [against] if check.metric else named))
    return _junit(cases, "failure", [notice.message for notice in result.notices])


def error_junit(message: str) -> str:
    """For a comparison that could not be made, so that a CI page shows why."""
    return _junit([("step time", False, message.split("\n"))], "error", [])


def _junit(cases: Sequence[tuple[str, bool, Sequence[str]]], fault: str, notes: Sequence[str]) -> str:
    def text(lines: Sequence[str]) -> str:
        # XML cannot hold these two even as references.
        return "\n".join(map(printable, lines)).replace("\ufffe", "?").replace("\uffff", "?")

    counts = {"tests": str(len(cases)), "failures": "0", "errors": "0"}
    counts[f"{fault}s"] = str(sum(not passed for _, passed, _ in cases))
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": "tracelens", **counts})
    for name, passed, lines in cases:
        case = ElementTree.SubElement(suite, "testcase", classname="tracelens", name=text([name]))
        outcome = ElementTree.SubElement(case, "system-out" if passed else fault)
        outcome.text = text(lines)
        if not passed:
            outcome.set("message", text(lines[:1]))
    if notes:
        ElementTree.SubElement(suite, "system-out").text = text(notes)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + ElementTree.tostring(root, encoding="unicode")


def _evidence(result: Comparison) -> str:
    time, runs = result.step_time, (result.baseline, result.candidate)
    if not time.is_timed:
        return "Step time was not compared."
    if not time.has_steps:
        lengths = f"from {duration(time.baseline_ns)} to {duration(time.candidate_ns)}"
        return f"Its length went {lengths}. One value from each run allows no statistical test, so noise can decide."
    used = " and ".join(f"{run.steps_used} of {run.steps}" for run in runs)
    medians = f"The median went from {duration(time.baseline_ns)} to {duration(time.candidate_ns)}, over {used} steps."
    if time.method == "values":
        return f"{medians} These are too few for a statistical test."
    bounds = f"{_percent(time.change_low)} and {_percent(time.change_high)}"
    return f"{medians} The change lies between {bounds}, with 99% confidence in each bound."


def _costs(item: Cause, names: Mapping[str, str]) -> list[str]:
    times = map(duration, (item.baseline_ns_per_step, item.candidate_ns_per_step))
    return [str(item.rank), names[item.name], item.kind, *times, _gain(item.delta_ns_per_step)]


def _found(check: BudgetCheck) -> str:
    return _value(check.metric, check.value) if check.metric else f"{check.value} found"


def _value(metric: MetricName, value: float | None) -> str:
    if value is None or metric.endswith("_ns"):
        return duration(value)
    if metric.endswith("_bytes"):
        return size(round(value))
    return f"{value:.1%}" if metric.endswith("_share") else _rate(value)


def _rate(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.4g}"


def _gain(nanoseconds: int) -> str:
    return f"+{duration(nanoseconds)}" if nanoseconds > 0 else duration(nanoseconds)


def _percent(change: float | None) -> str:
    return UNKNOWN if change is None else f"{change:+.1%}"


def _steps_chart(result: Comparison) -> Lines | None:
    if not result.step_time.has_steps:
        return None
    before, after = result.baseline.step_times_ns, result.candidate.step_times_ns
    labels = [f"#{number + 1}" for number in range(max(len(before), len(after)))]
    series = [Series("Baseline's steps", before), Series("Candidate's steps", after, RED)]
    return Lines("Step times of both runs", labels, series, duration)


def _causes_chart(causes: Sequence[Cause]) -> Bars:
    gains = [(f"Rank {cause.rank}: {cause.name}", cause.delta_ns_per_step) for cause in causes]
    return ranking_chart("Time added", gains, RED)

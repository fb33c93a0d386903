"""The report as a document for people."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracelens.analysers.cluster.links import LOCAL
from tracelens.cli.documents import Document, Entry, Section
from tracelens.cli.report_charts import device_time_chart, links_chart, memory_chart, ranking_chart, steps_chart
from tracelens.model.answers.report import KernelTotal, RankReport, Report, StepTime
from tracelens.model.findings import Finding
from tracelens.model.notices import Notice
from tracelens.model.units import UNKNOWN, duration, ranks_in_words, share, size
from tracelens.model.vocabulary.short_names import short_names

NAME_WIDTH = 90
_LINKS_SHOWN = 16
_IN_EACH = {"step": "a step", "recording": "in the recording"}


def report_document(report: Report, detailed_ranks: Sequence[int]) -> Document:
    """Rankings are shown for `detailed_ranks`; if there are none, for the first rank that has any."""
    ranked = [rank for rank in report.ranks if rank.kernels or rank.operators]
    detailed = [rank for rank in ranked if rank.rank in detailed_ranks] if detailed_ranks else ranked[:1]
    warnings = [notice for notice in report.notices if notice.severity != "info"]
    sections = [_run(report), _account(report), _findings(report), _assumptions(report), _notices("Warnings", warnings)]
    sections += [part(report) for part in (_steps, _phases, _device_time, _memory, _flops, _links)]
    sections += [section for rank in detailed for section in _rankings(rank)]
    if len(detailed) < len(ranked):
        sections.append(Section("Other ranks", ["Add --rank N to see the kernels and operators of another rank."]))
    sections.append(_notices("Notices", [notice for notice in report.notices if notice.severity == "info"]))
    sections = [section for section in sections if section.rows or section.paragraphs]
    return Document(f"TraceLens report: {report.name}", sections)


def shortened(name: str) -> str:
    return name if len(name) <= NAME_WIDTH else name[: NAME_WIDTH - 3] + "..."


def _run(report: Report) -> Section:
    ranks_on: dict[str, list[int]] = defaultdict(list)
    for rank in report.ranks:
        if rank.device:
            ranks_on[rank.device].append(rank.rank)
        elif rank.device_time or rank.kernels:
            ranks_on["a device that the profile does not name"].append(rank.rank)
    sentences = [f"{ranks_in_words(ranks).capitalize()} ran on {device}." for device, ranks in ranks_on.items()]
    if report.step_time:
        sentences.append(_step_time(report.step_time))
    return Section("Run", [" ".join(sentences)] if sentences else [])


def _step_time(job: StepTime) -> str:
    subject = f"A {job.phase} step" if job.phase else "A step"
    if job.basis == "inferred":
        subject = "No steps are marked, but the work repeats. An inferred iteration"
    sentence = f"{subject} takes {duration(job.median_ns)}"
    if job.steps_used < job.steps and not job.phase:
        return f"{sentence} (the median of {job.steps_used:,} of {job.steps:,}, without warm-up and outliers)."
    return f"{sentence} (the median of {job.steps_used:,})." if job.steps_used > 1 else f"{sentence}."


def _account(report: Report) -> Section:
    if (account := report.account) is None or not account.parts:
        return Section("Summary")
    subject = "A step" if account.per == "step" else "The recording"
    opening = f"{subject} takes {duration(account.step_ns)}. With every finding fixed, it would take "
    if any(part.basis == "totals" for part in account.parts):
        opening += "no less than "
    opening += f"{duration(account.needed_ns)}. Time that findings share is counted once."
    times = {part.code + (" (upper bound)" if part.basis == "totals" else ""): part.time_ns for part in account.parts}
    times = {"Needed work": account.needed_ns, **times}
    rows = [[name, duration(time_ns), share(time_ns, account.step_ns)] for name, time_ns in times.items()]
    chart = ranking_chart("Time", list(times.items()))
    return Section("Summary", [opening], ["Goes to", "Time", "Share"], rows, (0,), chart)


def _assumptions(report: Report) -> Section:
    return Section("What the replay assumed", report.account.assumptions if report.account else [])


def _findings(report: Report) -> Section:
    entries: list[str | Entry] = [_finding(number, finding) for number, finding in enumerate(report.findings, 1)]
    return Section(
        "Findings",
        [*(entries or [_without_findings(report)]), *(f"Partial data: {caveat}" for caveat in report.caveats)],
    )


def _finding(number: int, finding: Finding) -> Entry:
    lines = [("Cause", finding.message), ("Advice", finding.advice)]
    if finding.estimated_gain_ns:
        gain = f"{duration(finding.estimated_gain_ns)} {_IN_EACH[finding.gain_per]}"
        lines.append(("Gain", f"{gain}, by replay" if finding.gain_basis == "replay" else f"up to {gain}"))
    return Entry(f"{number}. {finding.code} ({finding.severity})", lines)


def _without_findings(report: Report) -> str:
    if not any(rank.steps or rank.device_time for rank in report.ranks):
        return "There are no timings to judge."
    if report.has_lost_work:
        return "This run cannot be cleared: the data that was lost could hide a fault."
    return "No rule found a fault."


def _flops(report: Report) -> Section:
    rows = [
        [
            str(rank.rank),
            flops.method,
            f"{flops.per_step / 1e9:,.2f}",
            UNKNOWN if flops.tflops_per_s is None else f"{flops.tflops_per_s:,.3f}",
            share(flops.utilisation, 1),
            share(flops.mfu, 1),
            share(flops.coverage, 1),
        ]
        for rank in report.ranks
        if (flops := rank.flops)
    ]
    is_per_step = report.step_time is not None and report.step_time.basis != "inferred"
    amount = "GFLOP a step" if is_per_step else "GFLOP"
    header = ["Rank", "From", amount, "TFLOP/s in kernels", "Of peak", "MFU", "Compute time covered"]
    return Section("FLOPs", header=header, rows=rows, text_columns=(1,))


def _links(report: Report) -> Section:
    links = sorted((link for link in report.links if link.transport != LOCAL), key=lambda link: -link.time_ns)
    rows = [
        [
            *("?" if end is None else str(end) for end in (link.src, link.dst)),
            link.transport,
            size(link.bytes),
            duration(link.time_ns),
            UNKNOWN if link.gb_per_s is None else f"{link.gb_per_s:,.2f}",
        ]
        for link in links[:_LINKS_SHOWN]
    ]
    title = "Links" + (f" (busiest {len(rows)} of {len(links):,})" if len(rows) < len(links) else "")
    header = ["From", "To", "Transport", "Size", "Time", "GB/s"]
    return Section(title, header=header, rows=rows, text_columns=(2,), chart=links_chart(links[:_LINKS_SHOWN]))


def _notices(title: str, notices: Sequence[Notice]) -> Section:
    rows = [[notice.severity, notice.file or UNKNOWN, notice.message, f"{notice.count:,}"] for notice in notices]
    return Section(title, header=["Severity", "File", "Message", "Count"], rows=rows, text_columns=(0, 1, 2))


def _device_time(report: Report) -> Section:
    rows = []
    for rank in report.ranks:
        if time := rank.device_time:
            parts = (time.compute_ns, time.exposed_communication_ns, time.exposed_memory_ns, time.idle_ns)
            shares = [share(part, time.window_ns) for part in parts]
            hidden = share(time.overlap_ns, time.communication_ns)
            rows.append([str(rank.rank), duration(time.window_ns), *shares, duration(time.communication_ns), hidden])
    header = ["Rank", "Window", "Compute", "Exposed comm.", "Exposed copies", "Idle", "All comm.", "Overlapped"]
    return Section(
        "Device time, from the first kernel to the last", header=header, rows=rows, chart=device_time_chart(report)
    )


def _steps(report: Report) -> Section:
    if (job := report.step_time) is None:
        return Section("Steps")
    rows = []
    for rank in report.ranks:
        if timed := [(step.step_time_ns, step.step) for step in rank.steps if step.step_time_ns]:
            (fastest_ns, _), (slowest_ns, slowest) = min(timed), max(timed)
            spread = map(duration, (rank.step_time_ns, fastest_ns, slowest_ns))
            idle = share(rank.step_idle_ns, rank.step_time_ns)
            rows.append([str(rank.rank), str(len(timed)), *spread, str(slowest), idle])
    title = "Iterations" if job.basis == "inferred" else "Steps"
    header = ["Rank", title, "Median", "Fastest", "Slowest", "Slowest number", "Device idle"]
    return Section(title, (), header, rows, chart=steps_chart(report))


def _phases(report: Report) -> Section:
    rows = [
        [
            phase.phase,
            f"{phase.steps:,}",
            duration(phase.median_ns),
            *(UNKNOWN if count is None else f"{count:,.0f}" for count in (phase.median_tokens, phase.tokens_per_s)),
        ]
        for phase in (report.step_time.by_phase if report.step_time else [])
    ]
    return Section("Inference", (), ["Phase", "Steps", "Median", "Tokens a step", "Tokens/s"], rows, (0,))


def _memory(report: Report) -> Section:
    rows = [
        [str(rank.rank), pool.pool, size(pool.peak_allocated_bytes), size(pool.peak_reserved_bytes)]
        for rank in report.ranks
        for pool in rank.memory
        if pool.peak_allocated_bytes or pool is rank.memory[0]
    ]
    header = ["Rank", "Pool", "Allocated", "Reserved"]
    return Section("Peak memory", header=header, rows=rows, text_columns=(1,), chart=memory_chart(report))


def _rankings(rank: RankReport) -> Iterator[Section]:
    def title(key: str, subject: str, shown: int) -> str:
        omitted = rank.rows_omitted[key]
        return f"Rank {rank.rank}: {subject}" + (f" (top {shown} of {shown + omitted:,})" if omitted else "")

    def totals(key: str, subject: str, rows: Sequence[KernelTotal]) -> Section:
        names = short_names((row.name for row in rows), NAME_WIDTH)
        cells = [
            [
                names[row.name],
                f"{row.count:,}" if row.count else UNKNOWN,
                duration(row.total_ns),
                share(row.total_ns, rank.kernel_time_ns),
            ]
            for row in rows
        ]
        chart = ranking_chart("Total time", [(names[row.name], row.total_ns) for row in rows])
        return Section(title(key, subject, len(rows)), (), ["Name", "Count", "Total", "Share"], cells, (0,), chart)

    yield totals("kernel_types", "device work by type", rank.kernel_types)
    yield totals("kernels", "kernels", rank.kernels)
    rows = [
        [
            shortened(row.name),
            f"{row.count:,}",
            duration(row.self_ns),
            share(row.self_ns, rank.operator_time_ns),
            duration(row.total_ns),
            duration(row.device_ns),
        ]
        for row in rank.operators
    ]
    header = ["Name", "Count", "Self", "Share", "Total", "On device"]
    chart = ranking_chart("Self time", [(row.name, row.self_ns) for row in rank.operators])
    yield Section(title("operators", "host operators by self time", len(rows)), (), header, rows, (0,), chart)

"""Holding a candidate to its budgets. One that cannot be checked is an error, never a pass."""

from collections.abc import Sequence

from tracelens.analysers.compare.metrics import Metrics
from tracelens.analysers.findings.findings import RULE_FAILED, findings_of
from tracelens.analysers.findings.registry import all_rules
from tracelens.model.answers.comparison import BudgetCheck, MetricName
from tracelens.model.budgets import Budgets, bytes_of, nanoseconds_of, share_of
from tracelens.model.errors import NotComparableError, ParameterError
from tracelens.store.reader import RunData


def check_budgets(run: RunData, metrics: Metrics, has_steps: bool, budgets: Budgets) -> list[BudgetCheck]:
    def check(name: str, written: str, metric: MetricName, limit: float, setting: str) -> BudgetCheck:
        value = metrics[metric]
        if metric.endswith("_ns") and not has_steps:
            value, setting = None, "steps marked"
        if value is None:
            raise NotComparableError(f"The budget {name} cannot be checked. Record the candidate with {setting}.")
        return BudgetCheck(name=name, limit=written, metric=metric, value=value, is_met=value <= limit)

    checks = []
    if text := budgets.max_step_time:
        checks.append(check("max_step_time", text, "step_time_ns", nanoseconds_of(text), "steps marked"))
    if text := budgets.max_peak_memory:
        checks.append(check("max_peak_memory", text, "peak_memory_bytes", bytes_of(text), "profile_memory=True"))
    if text := budgets.max_exposed_communication:
        metric: MetricName = "exposed_communication_share" if "%" in text else "exposed_communication_ns"
        limit = share_of(text) if "%" in text else nanoseconds_of(text)
        checks.append(check("max_exposed_communication", text, metric, limit, "the device's activity"))
    return checks + [_forbid(run, code) for code in dict.fromkeys(budgets.forbidden_findings)]


def broken_in_words(checks: Sequence[BudgetCheck]) -> str:
    broken = [check.name if check.metric else f"no {check.limit}" for check in checks if not check.is_met]
    return f"Broken budgets: {', '.join(broken)}." if broken else ""


def _forbid(run: RunData, code: str) -> BudgetCheck:
    if code not in all_rules():
        raise ParameterError(f"forbidden_findings: there is no finding {code}. There are: {', '.join(all_rules())}.")
    findings = findings_of(run)
    if any(finding.code == RULE_FAILED and finding.evidence.get("rule") == code for finding in findings):
        raise NotComparableError(f"The finding {code} is forbidden, but its rule failed on the candidate.")
    count = sum(finding.code == code for finding in findings)
    return BudgetCheck(name="forbidden_findings", limit=code, metric=None, value=count, is_met=not count)

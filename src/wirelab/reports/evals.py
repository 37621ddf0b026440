"""What an eval found, as printable text with no secrets in it, and how its reports lay that out."""

import math
import re
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from wirelab._util.text import count, one_line
from wirelab.reports.console import Layout, Rows, paint
from wirelab.reports.record import CaseRecord, Finding, RunRecord

Choice = Literal["pass", "wrong-tool", "bad-arguments", "no-call", "empty-reply", "error"]
Verdict = Literal["passed", "flaky", "failed", "error"]
MISSES: tuple[Choice, ...] = ("wrong-tool", "bad-arguments", "no-call", "empty-reply")
NO_TOOL = "(no tool)"

Z_95 = 1.96
_EXAMPLES = 5  # so that a finding fits on a screen


@dataclass(frozen=True)
class EvalRun:
    """One run of one case."""

    outcome: Choice
    chosen: str | None = None
    """The tool called; the first wrong one, if there were several."""
    detail: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class EvalCase:
    """One case on one model."""

    name: str
    eval: str
    location: str
    prompt: str
    tool: str | None
    model: str
    threshold: float
    trials: list[EvalRun] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.name}[{self.model}]"

    @property
    def outcomes(self) -> Counter[Choice]:
        return Counter(trial.outcome for trial in self.trials)

    @property
    def passes(self) -> int:
        return self.outcomes["pass"]

    @property
    def answered(self) -> int:
        """A provider's error says nothing about the model's choice, so it is in neither side of the rate."""
        return len(self.trials) - self.outcomes["error"]

    @property
    def rate(self) -> float | None:
        return self.passes / self.answered if self.answered else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson_interval(self.passes, self.answered) if self.answered else None

    @property
    def verdict(self) -> Verdict:
        if self.rate is None or self.outcomes["error"]:
            return "error"
        if self.rate == 0:
            return "failed"
        return "flaky" if self.rate < self.threshold else "passed"

    @property
    def score(self) -> str:
        """Such as `13/15 87% (62-96%)`."""
        if self.rate is None or self.interval is None:
            return "no replies"
        low, high = self.interval
        return f"{self.passes}/{self.answered} {self.rate:.0%} ({low * 100:.0f}-{high:.0%})"

    @property
    def summary(self) -> str:
        misses = [f"{self.outcomes[miss]} {miss.replace('-', ' ')}" for miss in MISSES if self.outcomes[miss]]
        errors = [count(self.outcomes["error"], "error")] if self.outcomes["error"] else []
        below = f", below {self.threshold * 100:g}%" if self.verdict == "flaky" else ""
        return f"{self.score}{below}: {', '.join(misses + errors) or 'no misses'}"

    def examples(self) -> list[str]:
        """The commonest ways in which it went wrong."""
        seen = Counter((trial.outcome, trial.detail) for trial in self.trials if trial.outcome != "pass")
        return [
            f"{times}x {outcome.replace('-', ' ')}{': ' if detail else ''}{detail}"
            for (outcome, detail), times in seen.most_common(_EXAMPLES)
        ]

    def finding(self) -> Finding:
        return Finding(
            f"eval-{self.verdict}",
            "fail",
            self.summary,
            case=self.id,
            scenario=self.eval,
            title=one_line(self.prompt, 80),
            location=self.location,
            details=self.examples(),
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            **{
                key: getattr(self, key)
                for key in ("eval", "location", "prompt", "tool", "model", "verdict", "threshold")
            },
            "runs": len(self.trials),
            "passes": self.passes,
            "errors": self.outcomes["error"],
            "pass_rate": self.rate,
            "interval": self.interval,
            "misses": {miss: self.outcomes[miss] for miss in MISSES},
            "trials": [asdict(trial) for trial in self.trials],
        }


@dataclass
class EvalRecord:
    models: list[str]
    run: RunRecord = field(default_factory=lambda: RunRecord("eval"))
    cases: list[EvalCase] = field(default_factory=list)

    def finish(self) -> Layout:
        """Fills in `run` from the cases."""
        run, told = self.run, set[str]()
        for case in self.cases:
            verdict = "failed" if case.verdict == "flaky" else case.verdict
            reason = "; ".join(case.examples()) if verdict == "error" else ""
            run.cases.append(CaseRecord(case.id, case.eval, case.model, "", "", verdict, reason))
            # An error that kept several cases from any reply is told once.
            errors = {trial.detail for trial in case.trials}
            if verdict != "passed" and (case.answered or not errors <= told):
                told |= errors
                run.findings.append(replace(finding := case.finding(), details=[case.summary, *finding.details]))
        run.seen.insert(0, count(sum(case.answered for case in self.cases), "answer"))
        run.notes.append("In brackets: the 95% confidence interval.")
        counts = [("Confused tools", self._confusion_rows()), ("Totals", self._total_rows())]
        tally = f"{self._tally()} in {run.seconds:.1f} s"

        def page(record: RunRecord) -> str:
            from wirelab.reports import html

            return html.render(record, "eval.html", Layout(counts, tally=tally), evals=self.side_by_side())

        scores = [(title, self._score_rows(rows)) for title, rows in self.side_by_side().items()]
        return Layout([*scores, *(("", rows) for _, rows in counts)], tally=tally, json=self._as_json(), page=page)

    def _score_rows(self, rows: list[list[EvalCase]]) -> Rows:
        def score(case: EvalCase) -> str:
            word = case.verdict if case.verdict == "passed" else case.verdict.upper()
            return f"{paint(word)}{' ' * (len('passed') - len(word))} {case.score}"

        return [
            ["", "wanted", *self.models],
            *([row[0].name, row[0].tool or NO_TOOL, *map(score, row)] for row in rows),
        ]

    def _confusion_rows(self) -> Rows:
        times = self._confusions()
        pairs = dict.fromkeys((wanted, chosen) for _, wanted, chosen in times)
        body = [
            [wanted or NO_TOOL, chosen or NO_TOOL, *(str(times[model, wanted, chosen]) for model in self.models)]
            for wanted, chosen in pairs
        ]
        return [["wanted", "confused with", *self.models], *body]

    def _total_rows(self) -> Rows:
        totals = [self._totals(model) for model in self.models]
        body = [[re.sub("[-_]", " ", key), *(f"{total[key]:,}" for total in totals)] for key in totals[0]]
        return [["totals", *self.models], *body]

    def side_by_side(self) -> dict[str, list[list[EvalCase]]]:
        """By eval, a row for each case, with a column for each model."""
        evals: dict[str, dict[str, list[EvalCase]]] = {}
        for case in self.cases:
            evals.setdefault(case.eval, {}).setdefault(case.name, []).append(case)
        return {title: list(rows.values()) for title, rows in evals.items()}

    def _confusions(self) -> Counter[tuple[str, str | None, str | None]]:
        """By model, the tool wanted and the tool chosen; the commonest first."""
        seen = Counter(
            (case.model, case.tool, trial.chosen)
            for case in self.cases
            for trial in case.trials
            if trial.outcome in ("wrong-tool", "no-call")
        )
        return Counter(dict(seen.most_common()))

    def _totals(self, model: str) -> dict[str, int]:
        trials = [trial for case in self.cases if case.model == model for trial in case.trials]
        outcomes = Counter(trial.outcome for trial in trials)
        return {
            "runs": len(trials),
            "passes": outcomes["pass"],
            **{miss: outcomes[miss] for miss in MISSES},
            "errors": outcomes["error"],
            "input_tokens": sum(trial.input_tokens for trial in trials),
            "output_tokens": sum(trial.output_tokens for trial in trials),
        }

    def _tally(self) -> str:
        verdicts = Counter(case.verdict for case in self.cases)
        parts = [f"{verdicts[verdict]} {verdict}" for verdict in ("passed", "flaky", "failed") if verdicts[verdict]]
        return ", ".join(parts + ([count(verdicts["error"], "error")] if verdicts["error"] else []))

    def _as_json(self) -> dict[str, Any]:
        findings = [asdict(case.finding()) for case in self.cases if case.verdict != "passed"]
        shared = ("format", "exit_status", "verdict", "command", "started", "seconds", "seen", "gaps")
        kept = ("rule", "level", "message", "case", "location", "details")
        return {
            **{key: value for key, value in self.run.as_json().items() if key in shared},
            "models": [{"model": model, **self._totals(model)} for model in self.models],
            "cases": [case.as_json() for case in self.cases],
            "confusions": [
                {"model": model, "wanted": wanted, "chosen": chosen, "times": times}
                for (model, wanted, chosen), times in self._confusions().items()
            ],
            "findings": [{key: finding[key] for key in kept} for finding in findings],
        }


def wilson_interval(passes: int, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest for few runs and for rates of 0 and 1."""
    centre = passes + Z_95**2 / 2
    spread = Z_95 * math.sqrt(passes * (runs - passes) / runs + Z_95**2 / 4)
    total = runs + Z_95**2
    return round(max(0.0, (centre - spread) / total), 4), round(min(1.0, (centre + spread) / total), 4)

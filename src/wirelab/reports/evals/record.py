"""What an eval found: all that its reports may show, as printable text with no secrets in it."""

import math
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from wirelab._util.errors import FAILED, PASSED, UNREACHABLE
from wirelab._util.text import count
from wirelab.reports.record import FORMAT, Finding

Outcome = Literal["pass", "wrong-tool", "bad-arguments", "no-call", "empty-reply", "error"]
Verdict = Literal["passed", "flaky", "failed", "error"]
MISSES: tuple[Outcome, ...] = ("wrong-tool", "bad-arguments", "no-call", "empty-reply")
NO_TOOL = "(no tool)"

Z_95 = 1.96


@dataclass(frozen=True)
class Trial:
    """One run of one case."""

    outcome: Outcome
    chosen: str | None = None
    """The tool called; the first wrong one, if there were several."""
    detail: str = ""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass
class CaseResult:
    """One case on one model."""

    name: str
    eval: str
    location: str
    prompt: str
    tool: str | None
    model: str
    threshold: float
    trials: list[Trial] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.name}[{self.model}]"

    @property
    def outcomes(self) -> Counter[Outcome]:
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

    def examples(self, limit: int = 5) -> list[str]:
        """The commonest ways in which it went wrong."""
        seen = Counter((trial.outcome, trial.detail) for trial in self.trials if trial.outcome != "pass")
        return [
            f"{times}x {outcome.replace('-', ' ')}{': ' if detail else ''}{detail}"
            for (outcome, detail), times in seen.most_common(limit)
        ]

    def finding(self) -> Finding:
        return Finding(
            f"eval-{self.verdict}",
            "fail",
            self.summary,
            case=self.id,
            scenario=self.eval,
            title=self.prompt,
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


@dataclass(frozen=True)
class Confusion:
    model: str
    wanted: str | None
    chosen: str | None
    times: int


@dataclass
class EvalRecord:
    models: list[str]
    started: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    seconds: float = 0.0
    cases: list[CaseResult] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        verdicts = {case.verdict for case in self.cases}
        if "error" in verdicts:
            return UNREACHABLE
        return PASSED if verdicts == {"passed"} else FAILED

    def side_by_side(self) -> dict[str, list[list[CaseResult]]]:
        """By eval, a row for each case, with a column for each model."""
        evals: dict[str, dict[str, list[CaseResult]]] = {}
        for case in self.cases:
            evals.setdefault(case.eval, {}).setdefault(case.name, []).append(case)
        return {title: list(rows.values()) for title, rows in evals.items()}

    def confusions(self) -> list[Confusion]:
        seen = Counter(
            (case.model, case.tool, trial.chosen)
            for case in self.cases
            for trial in case.trials
            if trial.outcome in ("wrong-tool", "no-call")
        )
        return [Confusion(*key, times) for key, times in seen.most_common()]

    def totals(self, model: str) -> dict[str, int]:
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

    def tally(self) -> str:
        verdicts = Counter(case.verdict for case in self.cases)
        parts = [f"{verdicts[verdict]} {verdict}" for verdict in ("passed", "flaky", "failed") if verdicts[verdict]]
        return ", ".join(parts + ([count(verdicts["error"], "error")] if verdicts["error"] else []))

    def as_json(self) -> dict[str, Any]:
        findings = [asdict(case.finding()) for case in self.cases if case.verdict != "passed"]
        kept = ("rule", "level", "message", "case", "location", "details")
        return {
            "format": FORMAT,
            "exit_status": self.exit_status,
            "command": "eval",
            "started": self.started,
            "seconds": self.seconds,
            "models": [{"model": model, **self.totals(model)} for model in self.models],
            "cases": [case.as_json() for case in self.cases],
            "confusions": [asdict(confusion) for confusion in self.confusions()],
            "findings": [{key: finding[key] for key in kept} for finding in findings],
        }


def wilson_interval(passes: int, runs: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest for few runs and for rates of 0 and 1."""
    centre = passes + Z_95**2 / 2
    spread = Z_95 * math.sqrt(passes * (runs - passes) / runs + Z_95**2 / 4)
    total = runs + Z_95**2
    return round(max(0.0, (centre - spread) / total), 4), round(min(1.0, (centre + spread) / total), 4)

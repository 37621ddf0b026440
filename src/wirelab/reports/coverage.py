"""A run's coverage, laid out for the console and for the HTML page."""

from collections.abc import Iterator

from wirelab.reports.record import Coverage, RunRecord, Share

# Each part of a Coverage: its heading, and the words before what is missing.
_PARTS = {
    "tools": ("tools", "never called with success"),
    "arguments": ("arguments", "never sent"),
    "enum_values": ("enum values", "never sent"),
    "outcomes": ("outcomes", "never seen"),
    "prompts": ("prompts", "never asked for"),
    "resources": ("resources", "never read"),
    "identities": ("identities", "never used"),
}
_SHOWN = 8  # names in a line of the console


def parts(coverage: Coverage) -> list[tuple[str, str, Share]]:
    """Each part that is not empty, with its words."""
    return [(*words, share) for name, words in _PARTS.items() if (share := getattr(coverage, name)).total]


def lines(record: RunRecord) -> Iterator[str]:
    for coverage in record.coverage or ():
        yield f"Coverage of {coverage.target}: {coverage.percent:g}% of its tools were called with success."
        for heading, never, share in parts(coverage):
            more = f" and {len(share.missing) - _SHOWN:,} more" if share.missing[_SHOWN:] else ""
            missing = f"{never}: {', '.join(share.missing[:_SHOWN])}{more}" if share.missing else ""
            yield f"  {heading:<13}{f'{share.covered:,} of {share.total:,}':<10}  {missing}".rstrip()

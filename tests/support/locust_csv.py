"""Reads what `locust --csv PREFIX` writes."""

import csv
from pathlib import Path


def counts(prefix):
    """Requests and failures of each row of the CSV file."""
    rows = csv.DictReader(Path(f"{prefix}_stats.csv").read_text(encoding="utf-8").splitlines())
    return {
        f"{row['Type']} {row['Name']}".strip(): (int(row["Request Count"]), int(row["Failure Count"])) for row in rows
    }

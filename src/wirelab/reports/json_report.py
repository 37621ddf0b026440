"""The run record as JSON."""

import json

from wirelab.reports.record import RunRecord


def render(record: RunRecord) -> str:
    return json.dumps(record.as_json(), indent=2, ensure_ascii=False) + "\n"

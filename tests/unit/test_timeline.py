"""A report with no room for every frame still shows what proves a finding."""

import pytest

from wirelab.reports.record import CaseRecord, Finding, FrameRecord
from wirelab.reports.timeline import timeline


@pytest.mark.parametrize("with_request", [True, False])
def test_a_proof_in_the_middle_keeps_its_request(with_request):
    case = CaseRecord("a", "a", "a", "stdio", "2025-11-25")
    for number in range(100):
        case.frames.append(FrameRecord(2.0 * number, "sent", "message", f"tools/call add #{number}"))
        case.frames.append(FrameRecord(2.0 * number + 1, "received", "message", f"result #{number}"))
    request, reply = case.frames[100:102]
    finding = Finding("output-schema", "fail", "wrong", frames=[request, reply] if with_request else [reply])

    [part] = timeline(case, [finding], room=8000)

    [proof] = [entry for entry in part.entries if entry.proves]
    assert (proof.frame, proof.answers) == (reply, "to tools/call add, after 1.0 ms")
    assert (request in [entry.frame for entry in part.entries]) is with_request
    assert len(part.entries) + sum(entry.left_out for entry in part.entries) == 200 > len(part.entries)

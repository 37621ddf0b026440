"""A search for a class by its name finds one definition."""

import re
from collections import defaultdict

from tests.support import ROOT


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in (ROOT / "src/wirelab").rglob("*.py"):
        for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.M):
            files[name].append(path.relative_to(ROOT).as_posix())
    assert "Session" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}

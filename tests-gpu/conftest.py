"""The order of a run on a GPU, which may end before its last test."""

from pathlib import Path

import pytest

FIRST = "test_networks.py", "test_device.py"


@pytest.hookimpl(trylast=True)  # after the marks are set
def pytest_collection_modifyitems(items):
    def rank(item):
        early = item.path.parent == Path(__file__).parent and item.path.name in FIRST
        return bool(item.get_closest_marker("thorough")), not early

    items.sort(key=rank)

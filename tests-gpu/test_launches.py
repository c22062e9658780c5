"""A training step of `Linear` stays within its launches, which decide its time at usual sizes."""

import pytest

from benchmarks.gpu.launches import launches, resnet_launches

pytest.importorskip("triton")

BUDGETS = dict.fromkeys(["euclidean", "poincare", "klein", "hyperboloid", "sphere"], 15)
BUDGETS |= dict.fromkeys(["spd-lem", "spd-pem", "spd-lcm"], 15)
BUDGETS |= dict.fromkeys(["spd-aim", "spd-bwm", "grassmann-onb", "grassmann-pp"], 30)


@pytest.mark.parametrize("name", BUDGETS)
@pytest.mark.parametrize("channels", [None, 3])
def test_a_step_stays_within_its_launches(name, channels):
    events = launches(name, channels)
    assert len(events) <= BUDGETS[name], "\n".join(map(" ".join, events))


def test_a_resnets_step_stays_within_its_launches_and_never_waits():
    events = resnet_launches("poincare")
    assert {event.kind for event in events} == {"triton", "torch"}
    assert len(events) <= 450

"""What counts as a lost direction."""

import pytest
import torch

from rietrans.plugins import GapFilling


@pytest.mark.parametrize("each", [False, True], ids=["one mean", "a mean for each"])
def test_the_quietest_sample_counts_in_whichever_part_it_lies(each, monkeypatch):
    monkeypatch.setattr("rietrans.plugins._gaps._AT_ONCE", 3 * 9)
    x, typical = torch.eye(3).double().repeat(7, 1, 1, 1), torch.eye(3).double()
    x[-1, 0] = torch.tensor([1, 1, 0.01]).diag()
    fill = GapFilling(x, typical.expand_as(x) if each else typical)
    assert fill.cutoff.item() == pytest.approx(0.01 / 30)

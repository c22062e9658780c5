"""Checks the kernels that were generated for a geometry against the formulas themselves."""

from typing import Any
from unittest import mock

import torch
from torch import Tensor

from rietrans import nn
from rietrans._geometry.manifold import Manifold
from rietrans._torch.modes import backend
from rietrans.kernels.formulas.formula import Formula
from rietrans.testing._extremes import far_coords
from rietrans.testing._sample import BATCH, Sample, expect, expect_close


def _calls(s: Sample, c: Tensor) -> dict[Formula, list[Any]]:
    """The largest call of each formula, by the methods and the layers on these coordinates."""
    m, calls, dispatch = s.manifold, dict[Formula, list[Any]](), Formula._dispatch

    def noted(formula: Formula, *args: Any) -> Any:
        if formula not in calls or args[0].numel() > calls[formula][0].numel():
            calls[formula] = [x.detach() if isinstance(x, Tensor) else x for x in args]
        return dispatch(formula, *args)

    with torch.random.fork_rng([]):
        layers = (
            nn.MLR(m, 2),
            nn.BatchNorm(m).eval(),
            nn.BatchNorm(m, max_norm=None, fade=False).eval(),
            nn.Residual(m, nn.Linear(m, m)),
        )
    with mock.patch.object(Formula, "_dispatch", noted), backend("reference"), torch.no_grad():
        a, x, p = m.arithmetic(m, c.dtype), m.exp0(c), s.points(1)[0]
        for layer in layers:
            s.seeded(nn.Sequential(nn.Exp0(m, None), layer))(c)
        m.transport(p, x, m.log(p, m.exp(x, m.log(x, p) / 2)))
        m.dist(m.add(x, x.flip(0)), m.centroid(x))
        a.sum_offsets(a.hold(p), a.hold(x), c.new_ones(len(c)))
        a.unembed(a.embed_coords(m.fade_step(m.log0(x))) + a.embed(a.hold(x)))
    return calls


def _results(formula: Formula, args: list[Any], device: str) -> list[Tensor]:
    leaves = [x.to(device).clone().requires_grad_() for x in args if isinstance(x, Tensor)]
    out = formula(*leaves, *args[len(leaves) : -1], dtype=args[-1])
    probe = torch.arange(out.numel(), device=device).view(out.shape).to(out.dtype).cos()
    grads = torch.autograd.grad(out, leaves, probe, materialize_grads=True)
    return [out.cpu(), torch.cat([grad.flatten() for grad in grads]).cpu()]


def kernels_equal_their_formulas(m: Manifold) -> None:
    """At the origin, near it and far from it. On a GPU too, if there is one."""
    s = Sample(m)
    c = torch.cat([0 * s.coords(1), 1e-3 * s.coords(), s.coords(), far_coords(s)])
    for formula, args in _calls(s, c).items():
        with backend("reference"):
            wanted = _results(formula, args, "cpu")
            example = formula.definition.example(s.normal, BATCH, *args)
            valid = all(t.isfinite().all() for t in _results(formula, example, "cpu"))
        expect(valid, f"{formula.name} needs an example= on which it is finite, for a GPU's trial")
        for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
            pairs = zip(_results(formula, args, device), wanted, strict=True)
            for what, (got, expected) in zip(("kernel", "gradient's kernel"), pairs, strict=True):
                finite = expected.isfinite()  # other checks tell of the rest
                expect_close(
                    f"the {what} of {formula.name} on {device}", got[finite], expected[finite]
                )


CHECKS = (kernels_equal_their_formulas,)

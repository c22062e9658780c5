"""The ten layers straight from their formulas in plain PyTorch: the baseline of the benchmarks.

It is what a careful researcher would write, with one library decomposition per (input, weight)
pair. It is not safe at zero weights, far from the origin, or outside a metric's domain. Each
geometry has its default options.

    v = responses("spd-aim", x, weight, gamma)    x [B, C, *point], weight [K, C, dim], gamma [K, C]
    y = exp0("spd-aim", v, (m,))                  v [..., dim] -> y [..., *point]
"""

import math

import torch
from torch import Tensor

HYPERBOLIC = ("poincare", "klein", "hyperboloid")
GRASSMANN = ("grassmann-onb", "grassmann-pp")


class _Spectral(torch.autograd.Function):
    """f(S) for symmetric S; the backward pass uses divided differences of f."""

    @staticmethod
    def forward(ctx, s, f, df):
        lam, u = torch.linalg.eigh(s)
        ctx.save_for_backward(lam, u)
        ctx.f, ctx.df = f, df
        return (u * f(lam).unsqueeze(-2)) @ u.mT

    @staticmethod
    def backward(ctx, grad):
        lam, u = ctx.saved_tensors
        a, b = lam.unsqueeze(-1), lam.unsqueeze(-2)
        close = (a - b).abs() <= torch.finfo(lam.dtype).eps ** (1 / 3) * (a.abs() + b.abs())
        f = ctx.f(lam)
        slope = (f.unsqueeze(-1) - f.unsqueeze(-2)) / (a - b)
        slope = torch.where(close, ctx.df((a + b) / 2), slope)
        return u @ (slope * (u.mT @ ((grad + grad.mT) / 2) @ u)) @ u.mT, None, None


def logm(s: Tensor) -> Tensor:
    return _Spectral.apply(s, torch.log, torch.reciprocal)


def expm(s: Tensor) -> Tensor:
    return _Spectral.apply(s, torch.exp, torch.exp)


def powm(s: Tensor, p: float) -> Tensor:
    return _Spectral.apply(s, lambda t: t**p, lambda t: p * t ** (p - 1))


def _lower(c: Tensor) -> Tensor:
    n = (math.isqrt(8 * c.shape[-1] + 1) - 1) // 2
    rows, cols = torch.tril_indices(n, n)
    out = c.new_zeros(*c.shape[:-1], n, n)
    out[..., rows, cols] = c
    return out


def _sym(c: Tensor) -> Tensor:
    low = _lower(c)
    off = low.tril(-1) / math.sqrt(2)
    return off + off.mT + torch.diag_embed(low.diagonal(dim1=-2, dim2=-1))


def _eye(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _to_hyperboloid(name: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """Time and space parts on the hyperboloid."""
    if name == "hyperboloid":
        return x[..., :1], x[..., 1:]
    r2 = x.square().sum(-1, keepdim=True)
    if name == "klein":
        time = (1 - r2).rsqrt()
        return time, x * time
    return (1 + r2) / (1 - r2), 2 * x / (1 - r2)


def _grassmann_geodesic(direction: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
    """Position and velocity at time t of the geodesic from the origin in a direction."""
    o, s, rt = torch.linalg.svd(direction, full_matrices=False)
    s = s.unsqueeze(-2)
    cos, sin = (t * s).cos(), (t * s).sin()
    top = _eye(direction) + (rt.mT * (cos - 1)) @ rt
    position = torch.cat([top, (o * sin) @ rt], -2)
    velocity = torch.cat([-(rt.mT * (s * sin)) @ rt, (o * (s * cos)) @ rt], -2)
    return position, velocity


def responses(name: str, x: Tensor, weight: Tensor, gamma: Tensor) -> Tensor:
    """v[b, k] = sum over c of <Log_P(x[b, c]), carried weight[k, c]> at P = Exp(gamma * unit)."""
    norm = weight.norm(dim=-1)
    unit = weight / norm.unsqueeze(-1)
    flat_bias = (gamma * norm).sum(-1)

    if name in HYPERBOLIC:
        time, space = _to_hyperboloid(name, x)
        time, along = time[:, None, :, 0], torch.einsum("bcd,kcd->bkc", space, unit)
        cosh, sinh = gamma.cosh(), gamma.sinh()
        cosh_dist = cosh * time - sinh * along
        scale = cosh_dist.acosh() / (cosh_dist.square() - 1).sqrt()
        return (norm * scale * (cosh * along - sinh * time)).sum(-1)

    if name == "spd-lcm":
        low = torch.linalg.cholesky(x)
        chart = low.tril(-1) + torch.diag_embed(low.diagonal(dim1=-2, dim2=-1).log())
        return torch.einsum("bcij,kcij->bk", chart, _lower(weight)) - flat_bias

    if name in ("spd-lem", "spd-pem"):
        chart = logm(x) if name == "spd-lem" else 2 * (powm(x, 0.5) - _eye(x))
        return torch.einsum("bcij,kcij->bk", chart, _sym(weight)) - flat_bias

    t = gamma[..., None, None]
    if name == "spd-aim":
        a = expm(-t / 2 * _sym(unit))
        return torch.einsum("bkcij,kcij->bk", logm(a @ x[:, None] @ a), _sym(weight))

    if name == "spd-bwm":
        z = _sym(weight)
        root = _eye(x) + t * _sym(unit)
        middle = powm(root @ x[:, None] @ root, 0.5)
        probe = torch.linalg.solve(root, z)
        return torch.einsum("bkcij,kcij->bk", middle, probe) - (root * z).sum((1, 2, 3))

    if name == "grassmann-pp":
        rank = round(x[0, 0].trace().item())
        x = torch.linalg.qr(x @ torch.linalg.eigh(x.detach()).eigenvectors[..., -rank:]).Q
    n, p = x.shape[-2:]
    point, velocity = _grassmann_geodesic(unit.unflatten(-1, (n - p, p)), t)
    overlap = point.mT @ x[:, None]
    slope = torch.linalg.solve(overlap, x[:, None] - point @ overlap, left=False)
    o, s, rt = torch.linalg.svd(slope, full_matrices=False)
    log = (o * s.atan().unsqueeze(-2)) @ rt
    return torch.einsum("bkcij,kcij->bk", log, norm[..., None, None] * velocity)


def exp0(name: str, v: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """The point reached from the origin along coordinates v."""
    if name in HYPERBOLIC:
        r = v.norm(dim=-1, keepdim=True)
        if name == "hyperboloid":
            return torch.cat([r.cosh(), r.sinh() / r * v], -1)
        return (r if name == "klein" else r / 2).tanh() / r * v
    if name in GRASSMANN:
        n, p = sizes
        u, _ = _grassmann_geodesic(v.unflatten(-1, (n - p, p)), v.new_ones(()))
        return u if name == "grassmann-onb" else u @ u.mT
    if name == "spd-lcm":
        low = _lower(v)
        low = low.tril(-1) + torch.diag_embed(low.diagonal(dim1=-2, dim2=-1).exp())
        return low @ low.mT
    if name == "spd-bwm":
        root = _sym(v)
        root = _eye(root) + root
        return root @ root
    tangent = _sym(v)
    if name == "spd-pem":
        return powm(_eye(tangent) + tangent / 2, 2.0)
    return expm(tangent)

"""Attention in sequences."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from rietrans._geometry.arithmetic import Arithmetic
from rietrans._geometry.manifold import Manifold
from rietrans._torch.attention import attend
from rietrans._torch.modes import modes
from rietrans._torch.precision import full_precision
from rietrans.kernels.checks import as_count, nan_unless
from rietrans.nn._attention.heads import Attention, signed
from rietrans.nn._attention.masks import Masks, Spoilt, take_unchecked
from rietrans.nn._base.layer import Device, as_manifold, expect_points_axis
from rietrans.nn._base.points import Points


class MultiheadAttention(Attention):
    """Attention in which near points count most, and each head takes the centroid of its values.

    A score is −½ chord²(q, k) times the head's learned scale. The call is `(query, key=None,
    value=None, key_padding_mask=None, attn_mask=None, is_causal=False)`, where `key` defaults to
    `query` and `value` to `key`. It gives the points alone, and no weights.

    Masks are torch's: True hides a key, and floats are added to the scores. `is_causal` needs no
    mask. A hidden point changes nothing even if it is invalid, and a query that sees no key gets
    the origin in each head.

    Args:
        manifold: Where the points lie.
        num_heads: H, which need not divide the dimension.
        dropout: The probability of leaving a value out of an average.
        head_manifold: That of each head; by default `manifold.with_dim(⌈dim / H⌉)`.
        device: As in torch.
        dtype: float32 or float64.

    Shape:
        `query` [..., L, *point], and `key` and `value` [..., S, *point], to [..., L, *point].
        `key_padding_mask` is [..., S], and `attn_mask` [L, S] or [batch · H, L, S].

    Attributes:
        q_proj: With `k_proj` and `v_proj`, a `Linear` to H channels of the head's manifold.
        out_proj: The `Linear` back.
        log_scale: The logarithm of each head's scale, [H].

    Examples:
        >>> m = rietrans.manifold("hyperboloid", 16)
        >>> rietrans.nn.MultiheadAttention(m, 4)(m.random(8, 20), is_causal=True).shape
        torch.Size([8, 20, 17])
    """

    def __init__(
        self,
        manifold: Manifold,
        num_heads: int,
        dropout: float = 0.0,
        *,
        head_manifold: Manifold | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        m, heads = as_manifold("manifold", manifold), as_count("num_heads", num_heads)
        super().__init__(m, m, heads, dropout, head_manifold, device, dtype)
        self.manifold, self.num_heads = m, heads

    @property
    def batch_first(self) -> bool:
        """True. Only `torch.nn.TransformerEncoder` asks, so this is where it can be stopped."""
        if list(self.manifold.parameters()):
            raise ValueError(
                f"torch.nn.TransformerEncoder gives each layer its own copy of {self.manifold}, "
                "whose parameters would drift apart; use rietrans.nn.TransformerEncoder"
            )
        return True

    def __dir__(self) -> list[str]:
        # Some tools read every attribute that is listed, such as `torch.jit.trace`.
        return [name for name in super().__dir__() if name != "batch_first"]  # type: ignore[no-untyped-call]

    def _ends(self) -> tuple[Manifold, Manifold]:
        return self.manifold, self.manifold

    def _check_input(self, x: Tensor, item: tuple[int, ...]) -> None:
        expect_points_axis(self, "length", x, item)

    def forward_points(
        self,
        query: Tensor | Points,
        key: Tensor | Points | None = None,
        value: Tensor | Points | None = None,
        key_padding_mask: Tensor | None = None,
        attn_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor | Points:
        key = query if key is None else key
        value = key if value is None else value
        q = take_unchecked(self, query, self.manifold)
        k = q if key is query else take_unchecked(self, key, self.manifold)
        v = k if value is key else take_unchecked(self, value, self.manifold)
        self._check_together(q, k, v)
        names, given = ("key_padding_mask", "attn_mask"), (key_padding_mask, attn_mask, is_causal)
        masks, spoilt = Masks(self, names, q, k._batch[-1], self.num_heads, *given), None
        if masks.given:
            q, k, v, spoilt = masks.screened(q, k, v)
            if modes.validating and spoilt.any():
                for x in (key, value, query):
                    self.take_points(x, self.manifold)
        with full_precision(q._tensor):
            a, heads = self._embedded(q, k, v)
            batch = q._batch[:-1]
            heads = [x.reshape(math.prod(batch), *x.shape[-3:]) for x in heads]
            averages = self._averages(a, heads[0], heads[1], heads[2], *masks.for_attention())
            out = self._combined(a, averages.reshape(*batch, *averages.shape[1:]))
        if spoilt is None:
            return out
        return Spoilt(out if isinstance(out, Points) else Points(self.manifold, out), spoilt)

    def _check_together(self, q: Points, k: Points, v: Points) -> None:
        if k._batch != v._batch or q._batch[:-1] != k._batch[:-1]:
            shapes = [[*x._batch, *self.manifold.point_shape] for x in (q, k, v)]
            raise ValueError(
                f"{self}: query, key and value must have the same batch axes, which come first, "
                f"and the last two the same length; got {shapes[0]}, {shapes[1]} and {shapes[2]}"
            )

    def _averages(
        self, a: Arithmetic, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool
    ) -> Tensor:
        """All are [B, length, heads, entries]."""
        if a._embeds:  # at a slight curvature, the origin's own entries would cancel
            origin = a.embed_coords(q.new_zeros(self.head_manifold.dim)).detach()
            q, k = q - origin, k - origin
        # −½ chord² is ⟨q, k⟩ − ½⟨k, k⟩ but for a term in q alone, which the softmax drops.
        entries, turned = q.shape[-1], signed(a, k)
        spare = 0 if q.is_cpu else -(entries + 1) % 8  # as CUDA's fused kernels need
        q = functional.pad(q, (0, 1 + spare), value=-0.5) * self._scale(q).unsqueeze(-1)
        k = torch.cat([turned, functional.pad((turned * k).sum(-1, True), (0, spare))], -1)
        q, k, v = (x.transpose(1, 2) for x in (q, k, functional.pad(v, (0, 1 + spare))))
        out = attend(q, k, v, mask, self.dropout if self.training else 0.0, causal)
        # The CPU's kernel takes a short row of NaN scores for one that is wholly hidden.
        finite = (q.detach().sum(-1) + k.detach().sum((-2, -1)).unsqueeze(-1)).isfinite()
        return nan_unless(out[..., :entries], finite).transpose(1, 2)

    def extra_repr(self) -> str:
        return f"{self.manifold}, num_heads={self.num_heads}, {self._settings()}"

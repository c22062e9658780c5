"""The decorator that turns the formulas of a response into an `Operator` with all its kernels."""

import functools
import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rietrans._torch.internals import transformed
from rietrans.kernels._version import version_of
from rietrans.kernels.fields import gather_fields
from rietrans.kernels.formulas.definition import on_tensors
from rietrans.kernels.formulas.responses.parts import Parts
from rietrans.kernels.numerics import to_widest
from rietrans.kernels.operator import Operator


def response(
    name: str,
    length: str,
    *,
    point: Callable[..., Tensor],
    weight: Callable[..., Tensor],
    example: Callable[..., Sequence[Tensor]] | None = None,
) -> Callable[[Callable[..., Tensor]], "Response"]:
    """Gives a response its kernels, if it follows from one inner product and some scalars.

    The function takes the product of a point's last n entries with a weight, the point's scalars,
    and the weight's. It is written as a `formula` is, but runs in the layer's dtype. The result is
    called as `(x, fields, weight, bias, *floats)` from `StagedManifold.respond`, and all three
    functions get those floats last. In `fields`, −1 stands for a row of zeros.

    Args:
        name: As for `Operator`.
        length: That of a point's row: `n`, or n and a number, as in `n+1`.
        point: Gives a row's scalars, in float64.
        weight: Gives those of a weight z and its γ, in float64.
        example: As for `formula`, of `point`.

    Examples:
        >>> from rietrans.extend import dot, response
        >>> def of_weight(z, gamma):
        ...     return gamma * dot(z, z).sqrt()
        >>> @response("my_flat_response", "n", point=lambda x: dot(x, x), weight=of_weight)
        ... def flat(product, point, weight):
        ...     return product - weight
        >>> flat(torch.tensor([[1.0, 2]]), None, torch.tensor([[[3.0, 4]]]), torch.ones(1, 1))
        tensor([[6.]])
    """
    if not (lead := re.fullmatch(r"n(\+\d+)?", length.replace(" ", ""))):
        raise ValueError(f"the response {name} needs a length such as 'n' or 'n+1', got {length!r}")
    return lambda pair: Response(Parts(name, int(lead[1] or 0), point, weight, pair, example))


class Response(Operator[Tensor]):
    def __init__(self, parts: Parts) -> None:
        self.parts, self.__doc__ = parts, parts.pair.__doc__
        floats = "".join(f", float a{k}" for k in range(parts.floats))
        self._schema = f"(Tensor x, Tensor? fields, Tensor weight, Tensor bias{floats}) -> Tensor"
        self._load = functools.cache(lambda name: importlib.import_module(name).Kernels(parts))

        @functools.wraps(parts.pair)
        def reference(x: Tensor, fields: Any, weight: Tensor, bias: Tensor, *floats: Any) -> Tensor:
            if fields is not None:  # −1 is a row of zeros
                fields = torch.where(fields < 0, x.shape[0], fields)
                x = torch.nn.functional.pad(x, (0, 0, 0, 1))

            def by_channel(rows: Tensor) -> Tensor:
                return gather_fields(rows, fields, weight.shape[1]).transpose(0, 1)

            points = by_channel(parts.point.evaluate(x, *floats, x.dtype))
            weights = parts.weight.evaluate(weight, bias.unsqueeze(-1), *floats, x.dtype)
            factors = by_channel(x[:, parts.lead :]), weight.permute(1, 2, 0)
            # torch.func's backward pass runs within the caller's autocast, which spares float64.
            products = torch.matmul(*map(to_widest, factors) if transformed() else factors).to(
                x.dtype
            )
            given = products[..., None], points[:, :, None], weights.transpose(0, 1)[:, None]
            return on_tensors(parts.pair, given, floats).squeeze(-1).sum(0)

        def fake(x: Tensor, fields: Tensor | None, weight: Tensor, *_: Any) -> Tensor:
            samples = x.shape[0] // weight.shape[1] if fields is None else fields.shape[0]
            return x.new_empty(samples, weight.shape[0])

        kernels = {kind: f"{__package__}.for_{kind}" for kind in ("cpu", "gpu")}
        super().__init__(
            parts.name, reference, cpu=kernels["cpu"], gpu=kernels["gpu"], fake=fake, waits=False
        )
        self._version = version_of(parts.pair, parts.point.function, parts.weight.function)

    def __call__(
        self, x: Tensor, fields: Tensor | None, weight: Tensor, bias: Tensor, *floats: float
    ) -> Tensor:
        # The kernels take bare addresses.
        (count, channels, n), rows = weight.shape, x.shape
        alike = x.dtype == weight.dtype == bias.dtype and x.device == weight.device == bias.device
        if not alike or (fields is not None and fields.device != x.device):
            got = (f"{t.dtype} on {t.device}" for t in (x, fields, weight, bias) if t is not None)
            raise TypeError(f"{self.name} needs one dtype and one device, got {', '.join(got)}")
        if len(floats) != self.parts.floats:
            raise TypeError(f"{self.name} takes {self.parts.floats} floats, got {len(floats)}")
        if (
            len(rows) != 2
            or rows[1] != n + self.parts.lead
            or bias.shape != (count, channels)
            or (rows[0] % channels if fields is None else fields.shape[1:] != (channels,))
        ):
            shapes = [None if t is None else list(t.shape) for t in (x, fields, weight, bias)]
            raise ValueError(
                f"the response {self.name} takes [M, n+{self.parts.lead}], [N, C] or None, "
                f"[K, C, n] and [K, C], got {shapes}"
            )
        result: Tensor = self._dispatch(x, fields, weight, bias, *floats)
        return result

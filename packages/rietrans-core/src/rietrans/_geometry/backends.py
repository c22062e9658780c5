"""Tell which code path a module takes."""

import torch

from rietrans._geometry.manifold import Manifold


def which_backend(module: torch.nn.Module, device: torch.device | str | None = None) -> str:
    """The kernels that a manifold, layer or network has now: "numba", "triton" or "reference".

    It is "reference" once any of its kernels has failed its trial on that device.

    Args:
        module: Anything that is or holds a manifold.
        device: Where the input lies; by default, where the module's parameters do.

    Examples:
        >>> rietrans.which_backend(rietrans.manifold("spd-aim", 4))
        'numba'
    """
    if device is None:
        device = next((p.device for p in module.parameters()), torch.device("cpu"))
    device = torch.device(device)
    if device.type == "cuda" and device.index is None and torch.cuda.is_initialized():
        device = torch.device("cuda", torch.cuda.current_device())  # as a tensor names it
    manifolds = [part for part in module.modules() if isinstance(part, Manifold)]
    operators = [operator for m in manifolds for operator in m.operators]
    if any(device in operator._trials.failed for operator in operators):
        return "reference"
    paths = {operator._path(device) for operator in operators}
    return min(paths - {"reference"}, default="reference")

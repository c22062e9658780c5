"""torch's random generator, modes and devices."""

import contextlib
import threading
from collections.abc import Iterator

import torch

_GLOBAL_SEED = threading.Lock()


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their weights from torch's global generator: borrow it, and give it back."""
    with _GLOBAL_SEED, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextlib.contextmanager
def evaluating(network: torch.nn.Module) -> Iterator[None]:
    """Without dropout, gradients or updates to batch norm; each part then gets its mode back."""
    modes = [(module, module.training) for module in network.modules()]
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            if module.training != mode:
                module.train(mode)


def usable_device(name: str | torch.device) -> torch.device:
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:  # varies by device
        reason = str(error).splitlines()[0][:100]
        raise ValueError(f"the device {name!r} can't be used ({reason}); try 'cpu'") from None
    return torch.device(name)

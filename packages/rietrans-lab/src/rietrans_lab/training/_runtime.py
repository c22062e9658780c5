"""torch's random generator, modes and devices."""

import contextlib
import threading
from collections.abc import Iterator

import torch

AT_ONCE = 256
_GLOBAL_SEED = threading.Lock()


def generators(device: torch.device | None) -> dict[str, torch.Generator]:
    """The global generators that work on `device` draws from."""
    if device is None or device.type != "cuda":
        return {"cpu": torch.default_generator}
    index = torch.empty(0, device=device).get_device()  # which also starts CUDA
    return {"cpu": torch.default_generator, "cuda": torch.cuda.default_generators[index]}


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Weights and dropout come from torch's global generators: borrow them, and give them back."""
    with _GLOBAL_SEED:
        borrowed = generators(device).values()
        states = [generator.get_state() for generator in borrowed]
        try:
            for generator in borrowed:
                generator.manual_seed(seed)
            yield
        finally:
            for generator, state in zip(borrowed, states, strict=True):
                generator.set_state(state)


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


def outputs(network: torch.nn.Module, x: torch.Tensor) -> torch.Tensor:
    """What a network gives when `evaluating`, part by part, on the CPU."""
    device = next(network.parameters()).device
    with evaluating(network):
        return torch.cat([network(part.to(device)).cpu() for part in x.split(AT_ONCE)])


def usable_device(name: str | torch.device, own_gpu: int | None = None) -> torch.device:
    """`own_gpu` is chosen before the trial, or every process would take memory on the first GPU."""
    try:
        if own_gpu is not None and torch.device(name).type == "cuda":
            torch.cuda.set_device(own_gpu)
        torch.zeros(1, device=name).item()
    # Which of these it is varies by device and by build.
    except (RuntimeError, AssertionError, AttributeError, ImportError, TypeError) as error:
        reason = str(error).splitlines()[0][:100]
        raise ValueError(f"the device {name!r} can't be used ({reason}); try 'cpu'") from None
    return torch.device(name)

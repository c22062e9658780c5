"""What only a real GPU can show."""

import pytest
import torch
from specimens import NAMES, build

import rietrans
from rietrans import linalg, nn
from rietrans.kernels._trial import Trials
from rietrans.testing._suite import points, with_biases

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
WAITING = "corr-olm", "rotation"  # as documented


def run(network, x):
    """It keeps no graph alive, whose nodes would belong to this stream."""
    out = network(x := x.detach().requires_grad_())
    return [out.detach(), *torch.autograd.grad(out.square().sum(), [x, *network.parameters()])]


@pytest.fixture(params=[name for name in NAMES if name not in WAITING])
def problem(request, device):
    """A network that is documented not to wait, and two inputs."""
    m = build(request.param, 4)
    layers = [nn.Conv1d(m, m, 2, 1, 2, padding=1), nn.Linear(m, m)]
    if not request.param.startswith("grassmann"):
        layers += nn.BatchNorm(m, 1, mean="centroid"), nn.Activation(m, torch.nn.Tanh())
    network = with_biases(nn.Sequential(*layers, nn.MLR(m, 5)), 0.1)
    return network.to(device), *points(m, 2, 40, 2, 3).detach().float().to(device)


@pytest.fixture
def _deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_a_captured_step_replays_on_new_input(problem, device, close):
    network, x, other = problem
    wanted, graph = run(network, other), torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(graph):
        got = run(network, x)
    x.copy_(other)
    graph.replay()
    close(got[0], wanted[0])
    close(*(torch.cat([t.flatten() for t in results[1:]]) for results in (got, wanted)))


@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_a_step_does_not_wait_for_the_device(problem):
    run(*problem[:2])
    try:
        torch.cuda.set_sync_debug_mode("error")
        results = run(*problem[:2])
        with pytest.raises(RuntimeError, match="synchronizing"):
            results[0].cpu()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(t.isfinite().all() for t in results)


@pytest.mark.usefixtures("_deterministic")
def test_a_step_follows_the_current_stream_and_repeats_its_bits(problem, device):
    network, x, other = problem
    wanted = run(network, x)
    torch.cuda.synchronize(device)
    with torch.cuda.stream(torch.cuda.Stream(device)):
        torch.cuda._sleep(100_000_000)  # a kernel on another stream would run too early
        got = run(network, other.copy_(x))
    torch.cuda.synchronize(device)
    assert all(map(torch.equal, got, wanted))


@pytest.mark.filterwarnings("ignore::UserWarning:torch", "ignore::DeprecationWarning:torch")
@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("problem", sorted({"poincare", "spd-aim"} & {*NAMES}), indirect=True)
def test_a_compiled_step_equals_the_eager_one(problem, mode, close):
    network, x, _ = problem
    wanted, compiled = run(network, x), torch.compile(network, fullgraph=True, mode=mode)
    for _ in range(3):  # to warm up, to record and to replay
        torch.compiler.cudagraph_mark_step_begin()
        got = run(compiled, x)
        close(got[0], wanted[0])
        close(*(torch.cat([t.flatten() for t in results[1:]]) for results in (got, wanted)))


@pytest.mark.parametrize(("n", "count"), [(3, 100_000), (33, 2_500)])
def test_a_large_batch_is_decomposed_in_bounded_memory(n, count, path, device, close):
    x = torch.randn(count, n, 2 * n, device=device)
    x = x @ x.mT
    torch.cuda.reset_peak_memory_stats(device)
    before, root = torch.cuda.memory_allocated(device), linalg.sqrtm(x)
    assert torch.cuda.max_memory_allocated(device) - before < 2**30
    close(root @ root, x)


@pytest.mark.skipif("klein" not in NAMES, reason="needs a geometry with kernels")
def test_a_failed_trial_shows_under_every_name_of_the_device(device, monkeypatch):
    m = rietrans.manifold("klein", 21)
    assert rietrans.which_backend(m, "cuda") == "triton"
    monkeypatch.setattr(Trials, "_try", lambda *_: 1 / 0)
    with torch.cuda.device(device):
        with pytest.warns(UserWarning, match="failed its trial"):
            m.exp0(torch.ones(21, device=device))
        assert {rietrans.which_backend(m, name) for name in ("cuda", device)} == {"reference"}

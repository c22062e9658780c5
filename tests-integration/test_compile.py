"""Networks on every geometry as recorded graphs."""

import copy
import io
import itertools
import os
import subprocess
import sys

import pytest
import torch
from specimens import ONE_OF_EACH
from torch.utils._python_dispatch import TorchDispatchMode

import rietrans
from rietrans import nn
from rietrans.kernels import vectors
from rietrans.kernels.operator import _LIBRARIES
from rietrans.testing._suite import weights_step

pytestmark = pytest.mark.filterwarnings("ignore:`torch._prims_common.check`")  # torch's own use


@pytest.fixture(autouse=True)
def _no_compiled_state():
    torch.compiler.reset()


def small():
    m = rietrans.manifold("spd-aim", 2)
    model = nn.Sequential(nn.Exp0(m), nn.Conv1d(m, m, 1, 1, 2), nn.GlobalAvgPool(m), nn.MLR(m, 2))
    torch.nn.init.normal_(model[1].bias, std=0.2)
    return model, torch.randn(3, 1, 4, m.dim) / 3


@pytest.mark.quick_on("spd-aim")
def test_one_graph_trains_on_any_batch(geometry, every_layer, close):
    expect_one_graph(geometry, every_layer(geometry), "aot_eager", close)


@pytest.mark.thorough
def test_the_default_compiler_on_every_geometry(geometry, every_layer, close):
    expect_one_graph(geometry, every_layer(geometry), "inductor", close)


class Miscompiled(TorchDispatchMode):
    """Fails at two things for which the default compiler has given wrong results."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten.cat.default:
            assert len({x.dtype for x in args[0]}) == 1, "cat of several dtypes"
        assert operator is not torch.ops.aten.as_strided.default, "as_strided, or fill_diagonal_"
        return operator(*args, **(kwargs or {}))


@pytest.mark.quick_on(*ONE_OF_EACH)
def test_networks_avoid_what_the_default_compiler_gets_wrong(geometry, every_layer):
    model, x = every_layer(geometry), torch.randn(3, 1, 4, geometry.dim) / 2
    with rietrans.backend("reference"), Miscompiled():
        assert weights_step(model, x)[1].isfinite().all()


def expect_one_graph(geometry, model, backend, close):
    x, y = (torch.randn(batch, 1, 4, geometry.dim) / 2 for batch in (3, 5))
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    torch._dynamo.mark_dynamic(x, 0)
    weights_step(compiled, x)
    # The statistics are float32, and only inductor rounds them otherwise than eager mode does.
    held = torch.float32 if backend == "inductor" else torch.float64
    results, start = [], copy.deepcopy(model.state_dict())
    with torch.compiler.set_stance("fail_on_recompile"):
        for function in (compiled, model):
            model.load_state_dict(start)
            results.append(
                [*weights_step(function, y), *(t.to(held) for t in model.norm.buffers())]
            )
    for got, wanted in zip(*results, strict=True):
        close(got, wanted)


@pytest.mark.quick_on("learnable")
def test_an_exported_network_takes_any_batch(geometry, every_layer, close):
    model = every_layer(geometry).eval()
    x, y = (torch.randn(batch, 1, 4, geometry.dim) / 2 for batch in (3, 5))
    exported = torch.export.export(model, (x,), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    close(exported.module()(y), model(y))


@pytest.mark.thorough
def test_the_default_compiler_keeps_gradients_at_repeated_eigenvalues(with_gradients, close):
    def function(x):
        return rietrans.linalg.expm(x) + rietrans.linalg.powm(x, -0.5)

    x = torch.eye(4).repeat(16, 1, 1)
    got = with_gradients(torch.compile(function, fullgraph=True), x)
    close(got[1], with_gradients(function, x)[1])


@pytest.mark.thorough
def test_a_saved_program_runs_in_another_process(tmp_path, close):
    model, x = small()
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "model.pt2")
    code = (
        "import sys, torch, rietrans.nn, rietrans_spd\n"
        "program = torch.export.load('model.pt2')\n"
        "torch.save(program.module()(*program.example_inputs[0]), sys.stdout.buffer)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, check=True
    )
    close(torch.load(io.BytesIO(done.stdout)), model(x))


PLUGIN = """
import torch
from rietrans.extend import Operator

def double(x: torch.Tensor) -> torch.Tensor:
    return 2 * x

SLOPE = {}
DOUBLE = Operator("upgraded", double, gradient=lambda needs, grad, x: [SLOPE * grad])
"""
USER = """
import torch, upgraded
from torch._dynamo.utils import counters

x = torch.ones((), requires_grad=True)
torch.compile(lambda x: upgraded.DOUBLE(x), fullgraph=True)(x).backward()
print(int(x.grad), counters["aot_autograd"]["autograd_cache_hit"])
"""


@pytest.mark.thorough
def test_the_compile_cache_drops_a_gradient_that_an_upgrade_has_mended(install, tmp_path):
    def gradient_and_cache_hits():
        paths = filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")])
        places = {"PYTHONPATH": os.pathsep.join(paths), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-B", "-c", USER]
        return subprocess.check_output(command, env=os.environ | places, text=True).split()

    install("upgraded", PLUGIN.format(3))
    assert [gradient_and_cache_hits() for _ in range(2)] == [["3", "0"], ["3", "1"]]
    (tmp_path / "upgraded.py").write_text(PLUGIN.format(2))
    about = tmp_path / "upgraded-1.0.dist-info" / "METADATA"
    about.write_text(about.read_text().replace("Version: 1.0", "Version: 1.1"))
    assert gradient_and_cache_hits() == ["2", "0"]


def test_every_call_in_a_graph_carries_its_operators_version():
    model, x = small()
    calls = [n for n in torch.export.export(model, (x,)).graph.nodes if "rietrans" in str(n.target)]
    assert calls
    assert all(node.kwargs["version"] for node in calls)


def test_a_compiled_graph_checks_its_edges():
    m = rietrans.Euclidean(2)
    layer = torch.compile(nn.GraphConv(m, m), fullgraph=True, backend="aot_eager")
    with pytest.raises(IndexError, match="missing node"):
        layer(torch.ones(3, 2), torch.tensor([[0], [-1]]))


def test_forward_mode_of_a_recorded_graph_raises_rather_than_giving_zero():
    model, x = small()
    recorded = torch.export.export(model, (x,)).module()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="export"):
        recorded(torch.autograd.forward_ad.make_dual(x, x))


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.first = {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "rietrans":
            name = operator.name()
            learns = torch._C._dispatch_has_kernel_for_dispatch_key(name, "Autograd")
            learns &= name != "rietrans::refusal"  # whose gradient is there to raise
            copies = [
                x.detach().clone().requires_grad_(learns and x.requires_grad)
                if torch.is_tensor(x)
                else x
                for x in args
            ]
            self.first.setdefault(operator, copies)
        return operator(*args, **(kwargs or {}))


@pytest.fixture
def _one_process_group():
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    yield
    torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # read by opcheck itself in torch 2.14
@pytest.mark.usefixtures("_one_process_group")
@pytest.mark.parametrize("traced", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_every_operator_passes_opcheck(traced, networks):
    sizes = {"grassmann-onb": (4, 2), "grassmann-pp": (4, 2)}
    geometries = [rietrans.manifold(name, *sizes.get(name, (2,))) for name in rietrans.manifolds()]
    geometries.append(rietrans.manifold("spd-bwm", 2, weight_transport="cholesky"))
    with Calls() as calls:
        for m, network in itertools.product(geometries, networks):
            model = network(m, sync=True).double()
            weights_step(model, torch.randn(2, 1, 4, m.dim, dtype=torch.float64) / 2)
        ball = rietrans.manifold("poincare", 2)
        ball.dist(*ball.random(2, 3).requires_grad_()).sum().backward()
        ball.topk(*ball.random(2, 3), 2)
        weight = torch.randn(3, 2, 4, requires_grad=True)  # layers record this one in steps
        vectors._OFFSET(weight, weight[..., 0]).sum().backward()
        spd = rietrans.manifold("spd-aim", 2)
        x = spd.random(3, dtype=torch.float64).requires_grad_()
        for out in (rietrans.linalg.eigh(x)[1], rietrans.linalg.logm(x), spd.mean(x)):
            torch.autograd.grad(out.sin().sum(), x, create_graph=True)
        for name, n in (("rotation", 3), ("corr-ecm", 3)):
            m = rietrans.manifold(name, n)
            x = m.random(4, 1, dtype=torch.float64).requires_grad_()
            nn.MLR(m, 2).double()(m.centroid(x)).sum().backward()
    # Other tests in this process may have defined operators of their own.
    ours = {name for name, ((module, _), _) in _LIBRARIES.items() if module.startswith("rietrans")}
    defined = {f"rietrans::{name}{end}" for name in ours for end in ("", "_backward")}
    defined &= set(torch._C._dispatch_get_all_op_names())
    # Formulas are all registered by the same code, so those that networks call stand for the rest.
    # A mean's own operators only run inside it.
    inner = {name for name in defined if name.endswith(("::solve", "_search"))}
    for name in defined - inner - {operator.name() for operator in calls.first}:
        forward = getattr(torch.ops.rietrans, name.split("::")[1].removesuffix("_backward"))
        assert "(Tensor a0" in str(forward.default._schema)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    checks = ["test_aot_dispatch_dynamic"] if traced else checks
    for operator, args in calls.first.items():
        torch.library.opcheck(operator, args, test_utils=checks)

"""Run under torchrun: saves the named geometries' gradients from one process and from two."""

import copy
import sys

import torch
from specimens import NETWORKS, build
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


def sharded(model, shares_a_curvature):
    mesh = init_device_mesh("cpu", (2,))
    if not shares_a_curvature:
        for layer in (model.conv, model.norm, *model.rest[-2:]):
            fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def step(model, x, samples):
    (model(x).sin().sum() / samples).backward()
    grads = [getattr(p.grad, "full_tensor", p.grad.clone)() for p in model.parameters()]
    return torch.cat([t.flatten().double() for t in (*grads, *model.buffers())])


def compare(name, network):
    torch.manual_seed(0)
    m = build(name)
    shared, alone = network(m).double(), network(copy.deepcopy(m)).double()
    torch.nn.SyncBatchNorm.convert_sync_batchnorm(shared)
    alone.load_state_dict(shared.state_dict())
    x = torch.randn(5, 1, 4, m.dim, dtype=torch.float64) / 2
    own = x.split([1, 4])[distributed.get_rank()]  # the processes' gradients are averaged
    return {
        "one": step(alone, x, 2),
        "ddp": step(DistributedDataParallel(copy.deepcopy(shared)), own, 1),
        "fsdp": step(sharded(shared, bool(list(m.parameters()))), own, 1),
    }


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    torch.save(
        {name: [compare(name, network) for network in NETWORKS.values()] for name in sys.argv[2:]},
        f"{sys.argv[1]}/{distributed.get_rank()}.pt",
    )
    distributed.destroy_process_group()

"""torch's helpers for its own batch norm act on ours."""

import copy
import pickle

import pytest
import torch
from torch.optim.swa_utils import AveragedModel, update_bn

import rietrans
from rietrans import nn

convert = torch.nn.SyncBatchNorm.convert_sync_batchnorm


def test_update_bn_gives_every_batch_an_equal_share(geometry, close):
    m, batches = geometry, list(geometry.random(3, 8).detach())
    norm, wanted = nn.BatchNorm(m), nn.BatchNorm(m, momentum=None)
    norm(m.random(8))
    model = AveragedModel(nn.Sequential(norm)).eval()
    update_bn(batches, model)
    for batch in batches:
        wanted(batch)
    got = model.module[0]
    close(got.running_mean, wanted.running_mean)
    close(got.running_var, wanted.running_var)
    assert (got.momentum, got.training, got.num_batches_tracked) == (0.1, False, 3)
    assert norm.num_batches_tracked == 1


def test_update_bn_measures_each_domain_anew(close):
    class ByParity(nn.DomainBatchNorm):
        def forward(self, x):
            return super().forward(x, torch.arange(len(x)) % 2)

    norm, x = ByParity(rietrans.Euclidean(3), 2), torch.randn(30, 4, 3)
    norm(x[0] + 9)
    update_bn(x, norm)
    close(norm.running_mean[:, 0], x.view(-1, 2, 3).mean(0))


@pytest.mark.parametrize("options", [{}, {"affine": False, "track_running_stats": False}])
def test_convert_sync_batchnorm_shares_ours_and_converts_torchs(options):
    m = rietrans.manifold("poincare", 3)
    model = nn.Sequential(torch.nn.BatchNorm1d(3), nn.Exp0(m), norm := nn.BatchNorm(m, **options))
    keys, model = list(model.state_dict()), convert(convert(model))
    assert isinstance(model[0], torch.nn.SyncBatchNorm)
    assert model[2] is norm
    assert repr(norm) == repr(nn.BatchNorm(m, sync=True, **options))
    assert list(model.state_dict()) == keys


def test_convert_sync_batchnorm_stops_at_statistics_by_domain():
    with pytest.raises(NotImplementedError, match="call adapt"):
        convert(nn.Sequential(nn.DomainBatchNorm(rietrans.Euclidean(3), 2)))


def test_running_statistics_can_be_dropped_for_torch_func():
    m = rietrans.manifold("poincare", 3)
    norm = torch.func.replace_all_batch_norm_modules_(nn.BatchNorm(m))
    assert not list(norm.buffers())
    assert torch.func.grad(lambda x: norm(x).sum())(m.random(4)).isfinite().all()


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_freezing_batch_norm_by_its_kind_freezes_that_copy_alone(copied):
    twin = copied(norm := nn.BatchNorm(rietrans.Euclidean(3)))
    for module in twin.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.eval()
    assert (norm.training, twin.training, twin.train().training) == (True, False, True)

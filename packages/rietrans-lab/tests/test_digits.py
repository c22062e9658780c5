import numpy as np
import torch

from rietrans_lab._samples.digits import region_covariances


def test_region_covariances_match_numpy(close):
    image = torch.rand(8, 8, dtype=torch.float64)
    (dy, dx), (y, x) = np.gradient(image.numpy()), np.indices((8, 8))
    features = np.stack([x, y, image.numpy(), dx, dy, abs(dx), abs(dy)])
    for channel, region in ((0, features), (2, features[:, :5, 3:])):
        wanted = np.cov(region.reshape(7, -1))
        close(
            region_covariances(image[None])[0, channel],
            wanted + 1e-3 * wanted.trace() / 7 * np.eye(7),
        )


def test_the_result_follows_the_seed(train):
    first, again, other = (train("digits", "--epochs", 1, "--seed", seed) for seed in (3, 3, 4))
    assert {"geometry", "metric", "test", "seconds", "backend"} <= set(first)
    assert first == again
    assert 0.8 < first["test"] != other["test"]

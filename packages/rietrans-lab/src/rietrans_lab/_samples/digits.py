"""scikit-learn's handwritten digits, as pixel vectors and as region covariances."""

import torch
from sklearn.datasets import load_digits
from torch import Tensor

from rietrans_lab._data.labelled import Labelled

_CORNER = 5
_RIDGE = 1e-3


def region_covariances(images: Tensor) -> Tensor:
    """Covariances [N, 5, 7, 7] over each image [N, h, w] and its four 5×5 corners.

    A pixel's features are x, y, the intensity, its two gradients and their magnitudes.
    """
    axes = [torch.arange(size, dtype=images.dtype) for size in images.shape[1:]]
    y, x = (grid.expand_as(images) for grid in torch.meshgrid(*axes, indexing="ij"))
    dy, dx = torch.gradient(images, dim=(1, 2))
    features = torch.stack([x, y, images, dx, dy, dx.abs(), dy.abs()], 1)
    sides = slice(None, _CORNER), slice(-_CORNER, None)
    covariances = []
    for region in [features, *(features[..., rows, cols] for rows in sides for cols in sides)]:
        centred = region.flatten(2) - region.mean((2, 3)).unsqueeze(-1)
        covariances.append(centred @ centred.mT / (centred.shape[-1] - 1))
    stacked = torch.stack(covariances, 1)
    variance = stacked.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    return stacked + _RIDGE * variance * torch.eye(7, dtype=images.dtype)


def digits() -> Labelled:
    """The 1,797 images in both views, and their labels."""
    data = load_digits()
    covariances = region_covariances(torch.from_numpy(data.images)).numpy()
    return Labelled({"vectors": data.data, "covariances": covariances}, {"y": data.target})

"""What the saved forms of all models are made of."""

from typing import Any

import numpy as np
from torch import Tensor

import rietrans
from rietrans_lab._data.samples import Array

Description = dict[str, Any]
Tensors = dict[str, Tensor]


def manifold_in(spec: Description) -> rietrans.Manifold:
    return rietrans.manifold(spec["name"], *spec["sizes"], **spec["options"])


def describe_classes(classes: Array) -> Description:
    return {"classes": classes.tolist(), "classes_dtype": classes.dtype.str}


def classes_in(description: Description) -> Array:
    return np.array(description["classes"], description["classes_dtype"])

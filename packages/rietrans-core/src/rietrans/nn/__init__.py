"""Layers, each written once for every geometry and for any pair of source and target."""

from rietrans.nn._activation import Activation, Dropout
from rietrans.nn._attention import MultiheadAttention
from rietrans.nn._batch_norm import BatchNorm
from rietrans.nn._conv import Conv1d, Conv2d, Conv3d
from rietrans.nn._conv_transpose import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from rietrans.nn._domain_norm import DomainBatchNorm
from rietrans.nn._entry import Embedding, Exp0, Log0
from rietrans.nn._graph import GraphConv
from rietrans.nn._graph_attention import GraphAttention
from rietrans.nn._layer import Layer
from rietrans.nn._layer_norm import LayerNorm
from rietrans.nn._linear import MLR, Linear
from rietrans.nn._points import Points
from rietrans.nn._pool import AvgPool1d, AvgPool2d, AvgPool3d, GlobalAvgPool, GraphPool
from rietrans.nn._sequential import Sequential
from rietrans.nn._transformer import TransformerEncoder, TransformerEncoderLayer
from rietrans.nn._translation import Residual, Translation

__all__ = [
    "MLR",
    "Activation",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "DomainBatchNorm",
    "Dropout",
    "Embedding",
    "Exp0",
    "GlobalAvgPool",
    "GraphAttention",
    "GraphConv",
    "GraphPool",
    "Layer",
    "LayerNorm",
    "Linear",
    "Log0",
    "MultiheadAttention",
    "Points",
    "Residual",
    "Sequential",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "Translation",
]

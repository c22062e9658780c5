"""Layers, each written once for every geometry and for any pair of source and target."""

from rietrans.nn._attention.multihead import MultiheadAttention
from rietrans.nn._attention.transformer import TransformerEncoder, TransformerEncoderLayer
from rietrans.nn._base.layer import Layer
from rietrans.nn._base.points import Points
from rietrans.nn._containers.sequential import Sequential
from rietrans.nn._containers.translation import Residual, Translation
from rietrans.nn._conv.conv import Conv1d, Conv2d, Conv3d
from rietrans.nn._conv.pool import AvgPool1d, AvgPool2d, AvgPool3d, GlobalAvgPool, GraphPool
from rietrans.nn._conv.transpose import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from rietrans.nn._dense.activation import Activation, Dropout
from rietrans.nn._dense.entry import Embedding, Exp0, Log0
from rietrans.nn._dense.linear import MLR, Linear
from rietrans.nn._graph.attention import GraphAttention
from rietrans.nn._graph.conv import GraphConv
from rietrans.nn._norm.batch import BatchNorm
from rietrans.nn._norm.domain import DomainBatchNorm
from rietrans.nn._norm.layer import LayerNorm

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

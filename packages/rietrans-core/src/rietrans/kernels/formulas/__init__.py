"""One function on rows gives its reference, and its kernels and their gradients on both devices.

formula     the decorator, which makes an `Operator`
for_cpu     prints a program as LLVM's code, which numba compiles and keeps
for_gpu     prints it for Triton
kernels     what both do around a program: broadcasting, and the sums of shared gradients
definition  a formula's arguments, and how a call's tensors become rows
program     one form of a formula or of its gradient, in the steps that the printers know
tracing     runs the function on symbols that look like tensors
gradients   differentiates what it recorded
elementary  exp, log, sin and the like, from those steps
graph       the record
"""

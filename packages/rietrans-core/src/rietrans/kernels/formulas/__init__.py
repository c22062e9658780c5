"""One function on rows gives its reference, and its kernels and their gradients on both devices.

responses/  a function of a point's and a weight's scalars, inside a matrix product
formula     the decorator, which makes an `Operator`
for_cpu     prints a program as LLVM's code, which numba compiles and keeps
for_gpu     prints it for Triton
steps       LLVM's instructions for each step
kernels     what both do around a program: broadcasting, and the sums of shared gradients
definition  a formula's arguments, and how a call's tensors become rows
program     one form of a formula or of its gradient, in the steps that the printers know
tracing     runs the function on symbols that look like tensors
gradients   differentiates what it recorded
elementary  exp, log, sin and the like, from those steps
graph       the record
"""

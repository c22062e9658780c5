"""Three functions on scalars give a response: one each for a point, a weight, and a pair of them.

response  the decorator, which makes an `Operator`
for_cpu   packs the operands, and splits the rows into tasks
pairs     prints the CPU's loop over blocks of rows and channels
products  prints its matrix products
for_gpu   prints the pair's steps for Triton, and multiplies by cuBLAS
tiles     the Triton kernels around those steps
parts     the three functions as programs
"""

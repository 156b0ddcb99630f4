# RUN: adcompiler print %s:f | filecheck %s
import heapq


def f(x):
    heap = [x * x, x + 4.0]
    heapq.heapify(heap)
    return heap[0]


# CHECK-NOT: {{import dealloc_list|with dealloc_list}}
# CHECK:     def f_grad(
# CHECK-NOT: {{import dealloc_list|with dealloc_list}}

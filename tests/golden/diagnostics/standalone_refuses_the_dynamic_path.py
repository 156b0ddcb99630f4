# RUN: not adcompiler print %s:f --standalone | filecheck %s
import heapq


def f(x):
    heap = [x * x, x + 4.0]
    heapq.heapify(heap)
    return heap[0]


# CHECK: _dynamic_path.py:7:{{\d+}}: error: a standalone module cannot hold {{.*}}`heapify`
# CHECK: help: leave out --standalone

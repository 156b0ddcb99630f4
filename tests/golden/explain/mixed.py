# RUN: explain gradient(f) @ np.linspace(0.1, 1.0, 4000) | filecheck %s
import heapq


def f(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i]
    heap = [total, total + 1.0]
    heapq.heapify(heap)
    return heap[0]


# CHECK: What keeps it from running natively as a whole:
# CHECK-NEXT: mixed.py:10: {{.*}}`heapify`
# CHECK: help: do this before or after the loops
# CHECK: mixed.py:7: runs natively
# CHECK: there is little to gain

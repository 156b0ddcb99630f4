# RUN: not adcompiler print %s:f --args 'np.ones(3)' | filecheck %s


def f(x):
    return x * x


# CHECK: result_is_not_a_scalar.py:4:1: error: `f` returned {{an?}} ndarray of shape (3,)
# CHECK: help: sum it, or use `jacobian`

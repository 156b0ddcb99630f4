"""No derivative passes through a call to Python: the result is right, or the line is named."""

import io
import struct

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from typed_calls import differences

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4])


def through_text(x):
    return float(f"{x[0]}")


def through_digits(x):
    return int(f"{x[0]:.9f}".replace(".", "")) / 1e9


def through_bits(x):
    return struct.unpack("d", struct.pack("d", x[0]))[0]


def through_a_stream(x, stream=io.StringIO()):  # noqa: B008
    stream.seek(0)
    print(x[0], file=stream)
    return float(stream.getvalue().split()[0])


def through_a_stream_and_an_exit(x, stream=io.StringIO()):  # noqa: B008
    stream.seek(0)
    print(x[0], file=stream)
    return eval("1.0") * float(stream.getvalue().split()[0]) if x[0] > 0 else 0.0


def through_a_fraction(x):
    top, bottom = float(x[0]).as_integer_ratio()
    return top / bottom


def through_a_loop(x):
    y, z = 0.0, 0.0
    for _ in range(50):
        y, z = special.struve(0, z), x[0]
    return y


def through_an_iterator(x):
    return sum(value for _, value in pd.Series(x).items())


@pytest.mark.parametrize(
    "f",
    (
        *(through_text, through_digits, through_bits, through_a_stream, through_a_fraction),
        *(through_a_loop, through_an_iterator, through_a_stream_and_an_exit),
    ),
    ids=lambda f: f.__name__,
)
def test_is_right_or_refused(f):
    try:
        got = ad.gradient(f, backend="numpy")(X)
    except ad.ADError as error:
        assert "test_no_route.py:" in str(error)
    else:
        assert_allclose(got, differences(f, (X,), step=1e-4), atol=1e-4)


def test_an_exit_is_named_where_all_must_be_native():
    def f(x):
        return x[0] * eval("2.0") if x[1] > 0 else x[0]

    d = ad.gradient(f, backend="numba")
    assert d(-X)[0] == 1.0
    with pytest.raises(ad.UnsupportedError, match=r"test_no_route.py:\d+(.|\n)*eval"):
        d(X)

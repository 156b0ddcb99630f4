"""pandas pairs entries by their labels. At zeros, equal values say nothing about that."""

import numpy as np
import pandas as pd
import pytest

WEIGHTS = np.array([1.0, 10.0, 100.0])
ABC, CAB = list("abc"), list("cab")
TABLE = pd.DataFrame(np.arange(9.0).reshape(3, 3) ** 2, index=CAB, columns=ABC)


def weighed(table):
    entries = np.nan_to_num(table.to_numpy()).ravel()
    return entries @ np.arange(1.0, entries.size + 1) ** 2


def updated(x):
    series = pd.Series(x, ABC)
    series += pd.Series(2 * x, CAB)
    series *= TABLE["a"]
    return weighed(series)


def new_column(x):
    table = TABLE.copy()
    table["name"], table["d"] = CAB, pd.Series(x, ABC)
    table["e"] = table["d"] * table["b"] + x[0]
    return weighed(table[["e", "d"]].iloc[::-1])


def stored(x):
    table = TABLE * x[0]
    before = table["a"].copy()
    table.loc["a", "a"], table.iloc[0] = x[1], x[::-1]
    table.loc[["b", "c"], "c"] = pd.Series(x, ABC)
    series = pd.Series(0.0, ABC)
    series["b"], series.iloc[2] = x[2], before["b"]
    return weighed(table) + weighed(series) + series.iat[1]


def shared(x):
    series = pd.Series(entries := 1.0 * x, copy=False)
    entries[0] = 5.0
    return weighed(series)


def copied(x):
    series = pd.Series(1.0 * x)
    entries = series.to_numpy(np.float64, True)
    entries[0] = 5.0
    return entries @ WEIGHTS + series.sum()


@pytest.mark.parametrize("x", [np.zeros(3), np.array([0.3, 0.5, 1.1])], ids=["zeros", "apart"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: weighed(pd.Series(x, ABC) @ TABLE),
        lambda x: weighed(TABLE.dot(pd.Series(x, CAB))),
        lambda x: weighed(np.matmul(TABLE, TABLE * x)),
        lambda x: pd.Series(x, ABC).dot(TABLE["b"]) + np.dot(pd.Series(x, ABC), TABLE["b"]),
        lambda x: weighed(pd.Series(x, ABC) - 2 * pd.Series(x, CAB)),
        lambda x: weighed(np.add(pd.Series(x, CAB), pd.Series(x[:2], ["b", "c"]))),
        lambda x: weighed(TABLE * pd.Series(x, CAB)),
        lambda x: weighed(TABLE.mul(pd.Series(x, ABC), axis=0).sum(axis="columns")),
        lambda x: weighed(pd.DataFrame([pd.Series(x, ABC), pd.Series(x, CAB)])),
        lambda x: weighed(pd.DataFrame(pd.Series(x, ABC), index=CAB)),
        lambda x: weighed(
            pd.DataFrame({"u": pd.Series(x, CAB), "v": pd.Series(x, ABC), "w": x[0]})
        ),
        lambda x: weighed(pd.DataFrame([{"u": x[0], "v": x[1]}, {"v": x[2], "u": 1.0}])),
        lambda x: weighed(pd.Series({"b": x[0], "a": x[2]}, index=ABC).fillna(x[1])),
        lambda x: weighed(pd.DataFrame.from_dict({"u": pd.Series(x, CAB), "v": TABLE["a"]})),
        lambda x: weighed(pd.concat([pd.Series(x, ABC), pd.Series(x, CAB)], axis=1)),
        lambda x: weighed(pd.Series(x, ABC).where(TABLE["a"] > 5, pd.Series(x, CAB))),
        lambda x: weighed(pd.Series(x, ABC).sort_index(ascending=False).diff().dropna()),
        lambda x: weighed(np.exp(pd.Series(x)).clip(upper=2.0).cumsum()),
        lambda x: (pd.Series(x) * pd.Series([1.0, np.nan, 2.0])).to_numpy(na_value=1.0) @ WEIGHTS,
        *(updated, new_column, stored, shared, copied),
    ],
)
def test_against_differences(f, x, require_right):
    require_right(f, x)

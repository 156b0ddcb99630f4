"""pandas pairs entries by their labels. At zeros, equal values say nothing about that."""

import numpy as np
import pandas as pd
import pytest

import adcompiler as ad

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


X = np.array([0.7, 1.3, 2.1])
DAYS = pd.date_range("2020", periods=3)
MIXED = pd.DataFrame({"name": ABC, "t": [1.0, 2.0, 4.0], "n": [2, 0, 1], "on": [True, False, True]})


def mixed(x, **more):
    return MIXED.assign(y=x * MIXED["t"], **more)


def preallocated(x):
    table = pd.DataFrame(index=range(2), columns=ABC)
    table.loc[0], table.loc[1, "b"] = x * x, x[0]
    return table["b"].sum() + weighed(table.astype(float))


def with_a_caption(x):
    table = mixed(x, day=DAYS)
    table["caption"] = table["y"].astype(str)
    table.loc[1, "y"] = x[0]
    return table[table["t"] > 1]["y"].sum() * table.iloc[2]["y"]


def overridden(x):
    series, table = pd.Series(X, ABC, copy=True), pd.DataFrame({"v": X}, ABC)
    series.update(dict(zip(ABC[:2], x, strict=False)))
    table.update(pd.DataFrame({"v": x[1:]}, ABC[1:]))
    return weighed(series) * weighed(table)


def stored_after_an_update(x):
    series, table = pd.Series(x, copy=True), mixed(x)
    series *= 2
    table["y"] += x
    series[0], table.loc[table["t"] > 2, "y"] = 1.0, x[0]
    return weighed(series) + weighed(table["y"])


def with_attributes(x):
    series = pd.Series(x, copy=True)
    series.attrs["step"] = 0.5
    series.clip().iloc[1] = 1.0  # which may be the series itself
    return series.sum() * (2 * series).attrs["step"]


class Particles(pd.DataFrame):
    _constructor = property(lambda self: Particles)

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        vars(self).update(gravity=9.8, total=float(self.to_numpy().sum()))

    @property
    def energy(self):
        return self.gravity * float(np.sum(self["v"].to_numpy() ** 2))

    def sum(self):
        return 2 * super().sum()


@pd.api.extensions.register_dataframe_accessor("weighing")
class Weighing:
    def __init__(self, table):
        self.mass = float(weighed(table))


@pytest.mark.filterwarnings("ignore:\\s*A value is being set", "ignore:Downcasting")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: mixed(x, day=DAYS).iloc[1]["y"] ** 2 + mixed(x).T[2]["y"],
        lambda x: (mixed(x).loc[2][["t", "y"]] ** 2).sum(),
        lambda x: mixed(x).sum()["y"] * mixed(x).max()["t"],
        lambda x: mixed(x).melt()["value"].iloc[-1] * mixed(x).stack().iloc[4],
        lambda x: pd.DataFrame({"k": ["a"], "v": [x * x]}).explode("v")["v"].sum(),
        lambda x: sum(row[2] * row[4] * len(row[0]) for row in mixed(x).values),
        lambda x: (mixed(x)[["on", "y"]].values @ x[:2]).sum(),
        lambda x: np.sin(mixed(x, day=DAYS).sort_values("y")["day"].dt.day.to_numpy()) @ x,
        lambda x: x[mixed(x)[["n", "y"]].abs()["n"].to_numpy()] @ WEIGHTS,
        lambda x: weighed(TABLE.mul(x / X, axis="rows")),
        lambda x: Particles({"v": x}).energy + Particles({"v": x}).sum()["v"],
        lambda x: pd.DataFrame({"v": x}).weighing.mass,
        *(preallocated, with_a_caption, overridden, stored_after_an_update, with_attributes),
    ],
)
def test_tables_that_are_not_all_floats(f, require_right):
    require_right(f, X)


@pytest.mark.skipif(pd.__version__ < "3", reason="`set_index` copies, and has no rule")
def test_varied_labels(require_right):
    require_right(lambda x: mixed(x)[["t", "y"]].set_index("y").iloc[1].name, X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mixed(x).agg({"y": "sum", "name": "max"})["y"],
        lambda x: MIXED["t"].apply(lambda t: (t * x[0], t))[1][0],
        lambda x: pd.Series(x).astype(str).astype(float).sum(),
        lambda x: float(pd.Series(x).map(str).str.strip()[0]),
        lambda x: pd.Series(x).astype("category").astype(float).sum(),
        lambda x: pd.to_timedelta(pd.Series(x), unit="D").dt.total_seconds().sum(),
        lambda x: (
            (pd.Series(DAYS) + pd.Timedelta(days=x[0] - X[0]) - DAYS[0]).sum().total_seconds()
        ),
        lambda x: (2 * Particles({"v": x})).total,
    ],
)
def test_floats_in_another_form_are_refused(f):
    with pytest.raises(ad.NonDifferentiableError, match=r"test_pandas.py:\d+"):
        ad.gradient(lambda x: f(x) + x[0])(X)

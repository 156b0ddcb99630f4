"""Weekly sales explained by advertising carry-over and saturation, linear terms profiled out."""

import numpy as np
import pandas as pd
from case import Case
from scipy.signal import lfilter

CHANNELS = ["tv", "search", "radio", "print"]


def load():
    rng = np.random.default_rng(21)
    df = pd.DataFrame(rng.gamma(2, 20, (156, 4)), columns=CHANNELS)
    df["week"] = np.arange(156)
    df["sales"] = (
        300
        + 9 * np.sqrt(df.tv.ewm(alpha=0.5).mean())
        + 5 * np.sqrt(df.search)
        + rng.normal(0, 6, 156)
    )
    return df


def transform(spend, decay, half, shape):
    stock = lfilter([1 - decay], [1, -decay], spend)
    return 1 / (1 + (half / stock) ** shape)


def huber(r, delta=8.0):
    return np.where(np.abs(r) < delta, r**2 / 2, delta * (np.abs(r) - delta / 2))


def objective(params, df, folds=(80, 105, 130)):
    cols = [transform(df[ch].values, *params[ch]) for ch in CHANNELS]
    season = 2 * np.pi * df["week"].to_numpy() / 52
    X = np.column_stack([np.ones(len(df)), np.sin(season), np.cos(season), *cols])
    y = df["sales"].values
    scores = []
    for cut in folds:
        beta, *_ = np.linalg.lstsq(X[:cut], y[:cut], rcond=None)
        test = slice(cut, cut + 26)
        scores.append(huber(y[test] - X[test] @ beta).mean())
    return np.mean(scores) + 0.1 * np.std(scores)


CASES = [
    Case(
        objective,
        lambda: (
            {
                "tv": (0.4, 45.0, 1.3),
                "search": (0.15, 30.0, 1.1),
                "radio": (0.3, 50.0, 1.6),
                "print": (0.6, 35.0, 2.0),
            },
            load(),
        ),
    )
]

"""Political science: ideal points from roll calls with absences, and the polarisation they imply."""

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

RNG = np.random.default_rng(5)
VOTES = pd.DataFrame(RNG.choice([1.0, -1.0, np.nan], (6, 8), p=[0.5, 0.4, 0.1]))
PARTY = pd.Series(list("LLLRRR"))


def loss(theta):
    ideal, (slope, cut) = theta[:6], np.split(theta[6:], 2)
    ideal = (ideal - ideal.mean()) / ideal.std(ddof=1)
    margin = VOTES.fillna(0).to_numpy() * (np.outer(ideal, slope) - cut)
    fit = np.sum(log_ndtr(margin), where=VOTES.notna().values)
    centres = {
        party: ideal[members].mean() for party, members in PARTY.groupby(PARTY).indices.items()
    }
    return -fit + abs(centres["L"] - centres["R"]) + np.percentile(np.abs(slope), 80)


ARGUMENTS = (np.cos(1.7 * np.arange(22.0)),)

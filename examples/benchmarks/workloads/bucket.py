"""A rainfall-runoff model in the HBV family: scalars and branches, 8 parameters, 20,000 days."""

import numpy as np
from support import ordered

WRT = (0,)


def objective(parameters, rain, temperature, demand, observed):
    thaw, melt_rate, capacity, shape, wilting, percolation, fast, slow = parameters
    snow, soil, upper, lower = 0.0, 100.0, 0.0, 10.0
    loss = 0.0
    for t in range(len(rain)):
        if temperature[t] < thaw:
            snow += rain[t]
            water = 0.0
        else:
            melt = min(snow, melt_rate * (temperature[t] - thaw))
            snow -= melt
            water = rain[t] + melt
        if water > 0.0:
            recharge = water * (soil / capacity) ** shape
            soil += water - recharge
            upper += recharge
        if soil > wilting:
            soil -= demand[t]
        else:
            soil -= demand[t] * soil / wilting
        seepage = min(upper, percolation)
        upper -= seepage
        lower += seepage
        flow = fast * upper + slow * lower
        upper -= fast * upper
        lower -= slow * lower
        loss += (flow - observed[t]) ** 2
    return loss / len(rain)


def arguments(scale=1):
    rng, n = np.random.default_rng(6), 20_000 * scale
    season = np.sin(2.0 * np.pi * np.arange(n) / 365.25)
    rain = rng.exponential(6.0, n) * (rng.random(n) < 0.45)
    temperature = 6.0 + 11.0 * season + rng.normal(0.0, 3.0, n)
    parameters = np.array([0.5, 3.0, 250.0, 2.2, 170.0, 1.5, 0.2, 0.03])
    return parameters, rain, temperature, 1.8 + 1.6 * season, rng.gamma(2.0, 0.7, n)


def jax_objective(parameters, rain, temperature, demand, observed):
    import jax
    import jax.numpy as jnp

    thaw, melt_rate, capacity, shape, wilting, percolation, fast, slow = parameters

    def day(stores, weather):
        (snow, soil, upper, lower), (rain, temperature, demand) = stores, weather
        melt = jnp.minimum(snow, melt_rate * (temperature - thaw))
        melt = jnp.where(temperature < thaw, -rain, melt)
        water = rain + melt
        recharge = water * (soil / capacity) ** shape
        soil += water - recharge
        soil -= demand * jnp.minimum(soil / wilting, 1.0)
        seepage = jnp.minimum(upper + recharge, percolation)
        upper, lower = upper + recharge - seepage, lower + seepage
        stores = snow - melt, soil, upper - fast * upper, lower - slow * lower
        return stores, fast * upper + slow * lower

    _, flow = jax.lax.scan(day, (0.0, 100.0, 0.0, 10.0), (rain, temperature, demand))
    return jnp.mean((flow - observed) ** 2)


def torch_objective(parameters, rain, temperature, demand, observed):
    import torch

    thaw, melt_rate, capacity, shape, wilting, percolation, fast, slow = parameters
    snow, soil, upper, lower = torch.tensor([0.0, 100.0, 0.0, 10.0], dtype=torch.float64)
    potential, flows = melt_rate * (temperature - thaw), []
    for fall, most, need in zip(rain.tolist(), potential, demand.tolist(), strict=False):
        melt = -fall if most < 0.0 else min(snow, most)
        snow, water = snow - melt, fall + melt
        if water > 0.0:
            recharge = water * (soil / capacity) ** shape
            soil, upper = soil + water - recharge, upper + recharge
        soil = soil - (need if soil > wilting else need * soil / wilting)
        seepage = min(upper, percolation)
        upper, lower = upper - seepage, lower + seepage
        quick, base = fast * upper, slow * lower
        upper, lower = upper - quick, lower - base
        flows.append(quick + base)
    return ((torch.stack(flows) - observed) ** 2).mean()


@ordered
def by_hand(parameters, rain, temperature, demand, observed):
    """Six numbers saved a day; branches are re-tested from them, and log and exp are not redone."""
    thaw, melt_rate, capacity, shape, wilting, percolation, fast, slow = parameters
    n, per_capacity, per_wilting = len(rain), 1.0 / capacity, 1.0 / wilting
    tape = np.empty((n, 6))
    snow, soil, upper, lower, loss = 0.0, 100.0, 0.0, 10.0, 0.0
    for t in range(n):
        warmth = temperature[t] - thaw
        melt = -rain[t] if warmth < 0.0 else min(snow, melt_rate * warmth)
        tape[t, 0] = snow
        snow, water = snow - melt, rain[t] + melt
        if water > 0.0:
            tape[t, 1] = log_wetness = np.log(soil * per_capacity)
            tape[t, 2] = share = np.exp(shape * log_wetness)
            soil, upper = soil + water - water * share, upper + water * share
        tape[t, 3], tape[t, 4], tape[t, 5] = soil, upper, lower
        soil -= demand[t] * min(soil * per_wilting, 1.0)
        seepage = min(upper, percolation)
        upper, lower = upper - seepage, lower + seepage
        loss += (fast * upper + slow * lower - observed[t]) ** 2
        upper, lower = upper - fast * upper, lower - slow * lower
    d_thaw = d_rate = d_capacity = d_shape = d_wilting = d_percolation = d_fast = d_slow = 0.0
    d_snow = d_soil = d_upper = d_lower = 0.0
    for t in range(n - 1, -1, -1):
        snow, soil, seepage = tape[t, 0], tape[t, 3], min(tape[t, 4], percolation)
        upper, lower = tape[t, 4] - seepage, tape[t, 5] + seepage
        d_flow = (2.0 / n) * (fast * upper + slow * lower - observed[t])
        d_fast, d_slow = d_fast + (d_flow - d_upper) * upper, d_slow + (d_flow - d_lower) * lower
        d_upper, d_lower = d_upper + fast * (d_flow - d_upper), d_lower + slow * (d_flow - d_lower)
        d_percolation += d_lower - d_upper if upper > 0.0 else 0.0
        d_upper = d_upper if upper > 0.0 else d_lower
        if soil <= wilting:
            d_wilting += d_soil * demand[t] * soil * per_wilting * per_wilting
            d_soil -= d_soil * demand[t] * per_wilting
        warmth = temperature[t] - thaw
        if warmth >= 0.0:
            water, d_water = rain[t] + min(snow, melt_rate * warmth), 0.0
            if water > 0.0:
                share = tape[t, 2]
                d_water = d_soil + (d_upper - d_soil) * share
                d_exponent = (d_upper - d_soil) * water * share
                d_shape += d_exponent * tape[t, 1]
                d_capacity -= d_exponent * shape * per_capacity
                d_soil += d_exponent * (shape / (soil - water + water * share))
            if snow <= melt_rate * warmth:
                d_snow = d_water
            else:
                d_rate += (d_water - d_snow) * warmth
                d_thaw -= (d_water - d_snow) * melt_rate
    gradient = d_thaw, d_rate, d_capacity, d_shape, d_wilting, d_percolation, d_fast, d_slow
    return loss / n, (np.array(gradient),)

"""Smooth functions at points where their own steps lose the slope. All are model-written.

`LOST` pairs each with its point. A name that starts with `make_` builds a function with state.
"""

import bisect
import functools
import hashlib
import math

import numpy as np
from scipy import linalg

W = np.cos(1.0 + 1.7 * np.arange(64.0))


def weigh(y):
    return np.sum(W[: y.size].reshape(y.shape) * y + 0.1 * y * y)


def box_cox(p):
    data = np.array([0.5, 1.4, 3.0])
    if abs(p[0]) < 1e-8:
        return weigh(p[1] * np.log(data))
    return weigh(p[1] * (data ** p[0] - 1.0) / p[0])


def equal_rate_constants(k):
    if k[0] == k[1]:
        return 3.0 * k[0] * 2.0 * math.exp(-2.0 * k[0])
    return 3.0 * k[0] / (k[0] - k[1]) * (math.exp(-2.0 * k[1]) - math.exp(-2.0 * k[0]))


def masked_gating(v):
    safe = np.where(v == -40.0, 1.0, v + 40.0)
    return weigh(np.where(v == -40.0, 1.0, 0.1 * safe / -np.expm1(-safe / 10.0)))


def signed_logarithm(x):
    return weigh(np.sign(x) * np.log1p(np.abs(x) + 0.5 * x * x))


def stable_cross_entropy(w):
    logits = np.array([[1.0, 2.0], [-0.5, 0.3], [0.7, -1.0]]) @ w
    total = 0.0
    for k, label in enumerate((1.0, 0.0, 0.0)):
        total += max(logits[k], 0.0) - logits[k] * label + math.log1p(math.exp(-abs(logits[k])))
    return total


def quaternion_with_a_padded_norm(turn):
    angle = np.sqrt(np.sum(turn * turn))
    return weigh(np.sin(0.5 * angle) * turn / (angle + 1e-30)) + np.cos(0.5 * angle)


def skips_zero_coefficients(c):
    total = 0.0
    for k in range(len(c)):
        if c[k]:
            total += c[k] * math.cos(k + 1.0)
    return total**2 + total


def straight_arc(p):
    speed, turning = p[0], p[1]
    x = y = heading = 0.0
    for _ in range(5):
        if math.isclose(turning, 0.0, abs_tol=1e-9):
            x, y = x + speed * math.cos(heading), y + speed * math.sin(heading)
        else:
            radius = speed / turning
            x += radius * (math.sin(heading + turning) - math.sin(heading))
            y -= radius * (math.cos(heading + turning) - math.cos(heading))
            heading += turning
    return x + 2.0 * y


def barycentric_on_a_node(x):
    nodes, weights = np.array([-1.0, -0.5, 0.5, 1.0]), np.array([0.5, -1.0, 1.0, -0.5])
    heights = np.exp(nodes)
    if np.any(x[0] == nodes):
        return np.sum(np.where(x[0] == nodes, heights, 0.0))
    shares = weights / (x[0] - nodes)
    return shares @ heights / np.sum(shares)


def table_with_an_exact_hit(x):
    knots, heights = [0.0, 1.0, 2.0, 3.0], [1.0, 3.0, 5.0, 7.0]
    k = bisect.bisect_left(knots, x[0])
    if x[0] in knots:
        return heights[k]
    return heights[k - 1] + (x[0] - knots[k - 1]) * (heights[k] - heights[k - 1])


def conjugate_gradients_from_zero(load):
    matrix = np.array([[4.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, 2.0]])
    x, rest, along = np.zeros(3), load.copy(), load.copy()
    for _ in range(3):
        size = rest @ rest
        if size < 1e-28:
            break
        step = size / (along @ matrix @ along)
        x, rest = x + step * along, rest - step * (matrix @ along)
        along = rest + (rest @ rest) / size * along
    return weigh(x)


def kepler_on_a_circle(p):
    anomaly = p[0]
    while abs(anomaly - p[1] * math.sin(anomaly) - p[0]) > 1e-13:
        anomaly -= (anomaly - p[1] * math.sin(anomaly) - p[0]) / (1.0 - p[1] * math.cos(anomaly))
    return math.cos(anomaly)


def golden_section(p):
    low, high = 0.0, 3.0
    while high - low > 1e-7:
        left, right = high - 0.618034 * (high - low), low + 0.618034 * (high - low)
        if math.cosh(left - p[0]) + 0.1 * left < math.cosh(right - p[0]) + 0.1 * right:
            high = right
        else:
            low = left
    return low


def halving_many_at_once(prices):
    low, high = np.zeros(len(prices)), 2.0 + prices
    for _ in range(50):
        middle = 0.5 * (low + high)
        is_over = middle * np.exp(middle) > prices
        low, high = np.where(is_over, low, middle), np.where(is_over, middle, high)
    return weigh(low)


def _halved(a, low, high, depth):
    middle = 0.5 * (low + high)
    if depth == 0:
        return middle
    if middle**3 > a:
        return _halved(a, low, middle, depth - 1)
    return _halved(a, middle, high, depth - 1)


def halving_by_recursion(p):
    return _halved(p[0], 0.0, 4.0, 45) + 0.1 * p[0]


def halving_by_an_index(p):
    ends = [0.0, 20.0]
    for _ in range(60):
        middle = (ends[0] + ends[1]) / 2
        ends[1 if (math.exp(ends[0]) - p[0]) * (math.exp(middle) - p[0]) <= 0 else 0] = middle
    return ends[0]


def halving_without_branches(p):
    low, high = 0.0, 5.0
    for _ in range(55):
        middle = (low + high) / 2
        is_under = middle * middle < p[0]
        low, high = low + is_under * (middle - low), middle + is_under * (high - middle)
    return low


def refined_grid(p):
    low, high = 0.0, 3.0
    for _ in range(14):
        grid = np.linspace(low, high, 21)
        best = np.argmin(np.abs(grid**3 - p[0]))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, 20)]
    return low


def small_loss_in_a_steep_valley(p):
    return 1e3 * p[0] ** 2 + 1e-2 * (1.0 if p[0] == 0 else math.expm1(p[0]) / p[0])


def both_sides_of_a_step(x):
    return weigh(np.heaviside(x, 0.0) * x + np.heaviside(-x, 0.0) * np.log1p(np.expm1(x)))


def saturation_at_zero(x):
    with np.errstate(divide="ignore"):
        return weigh(1.0 / (1.0 + 2.0 / x))


def squared_geodesic(p):
    return np.arccos(np.clip(np.cos(p[0]) * np.cos(p[1]), -1.0, 1.0)) ** 2 + p[0]


def ring_with_one_hopping(p):
    h = np.zeros((6, 6))
    for i in range(6):
        h[i, (i + 1) % 6] = h[(i + 1) % 6, i] = -p[0]
        h[i, i] = p[1]
    levels, states = np.linalg.eigh(h)
    return weigh((states / (1.0 + np.exp(levels))) @ states.T)


def shrunken_singular_values(m):
    left, sizes, right = linalg.svd(m.reshape(3, 2), full_matrices=False)
    return weigh((left * (sizes / (1.0 + sizes**2))) @ right)


def make_rounded_key():
    kept = {}

    def loss(x):
        key = tuple(np.round(x, 8))
        if key not in kept:
            kept[key] = np.sum(np.exp(x))
        return kept[key] + np.sum(x**2)

    return loss


def make_digest_and_flag():
    class Model:
        digest, is_stale = None, True

        def __call__(self, x):
            digest = hashlib.sha1(x.tobytes()).hexdigest()
            self.is_stale, self.digest = digest != self.digest, digest
            if self.is_stale:
                self.fields = np.tanh(x)
            return weigh(self.fields * x)

    return Model()


def _in_a_work_array(work, x):
    if x[0] != work[0] or x[1] != work[1]:
        work[0], work[1], work[2] = x[0], x[1], 0.0
        for k in range(1, 6):
            work[2] += math.sin(k * x[0]) * x[1]
    return work[2] * x[0]


def make_work_array():
    return functools.partial(_in_a_work_array, np.full(3, np.nan))


def make_warm_fixed_point():
    guess = np.zeros(2)

    def loss(p):
        y = guess.copy()
        for _ in range(200):
            new = 0.5 * np.cos(y[::-1]) + p
            is_done = np.linalg.norm(new - y) < 1e-14
            y = new
            if is_done:
                break
        guess[:] = y
        return weigh(y)

    return loss


def truth_in_a_where(p):
    v = p[0] * W[:4]
    with np.errstate(invalid="ignore"):
        return np.sum(np.where(v, np.expm1(v) / v, 1.0))


def truth_by_a_cast(p):
    v, y = p[0] * W[:4], np.ones(4)
    y[v.astype(bool)] = np.expm1(v[v.astype(bool)]) / v[v.astype(bool)]
    return np.sum(y)


def truth_by_logic(p):
    v = p[0] * W[:4]
    return np.sum(np.expm1(v) / (v + np.logical_not(v)) + np.logical_not(v))


def whole_powers_apart(p):
    return 1.7 ** int(p[0]) if p[0].is_integer() else 1.7 ** p[0]


def distinct_by_a_set(p):
    if len({p[0], p[1]}) == 1:
        return np.exp(p[0])
    return (np.exp(p[0]) - np.exp(p[1])) / (p[0] - p[1])


def distinct_by_a_count(p):
    rates = list(p)
    if rates.count(rates[0]) == len(rates):
        return np.exp(p[0])
    return (np.exp(p[0]) - np.exp(p[1])) / (p[0] - p[1])


def grouped_by_value(p):
    values, counts = np.unique(p, return_counts=True)
    return np.sum(np.sin(values) * counts)


def known_at_some_points(p):
    return math.sin(0.7) if np.isin(p[0], [0.7, 0.9]) else math.sin(p[0])


def critically_damped(p):
    return np.sum(np.exp(np.linalg.eigvals(np.array([[0.0, 1.0], [-p[0], -p[1]]])))).real


def double_root(p):
    return np.sum(np.roots([1.0, -2.0, p[0]]) ** 2).real


def halving_the_step(p):
    root, step = 0.0, 1.0
    while step > 1e-12:
        while (root + step) ** 2 <= p[0]:
            root += step
        step /= 2
    return root


def halving_with_a_break(p):
    root = 0.0
    for k in range(40):
        for _ in range(9):
            if (root + 0.5**k) ** 2 > p[0]:
                break
            root += 0.5**k
    return root


def halving_a_range(p):
    return bisect.bisect_left(range(2**42), p[0], key=lambda i: (i / 2**40) ** 2) / 2**40


def rate_per_second(p):
    return 1e-12 * (1e6 if p[0] == 0 else -np.expm1(-1e6 * p[0]) / p[0])


def cosine_near_one(p):
    c = np.cos(p[0])
    return 0.0 if c > 1 - 1e-10 else np.arccos(c) / np.sqrt(1 - c * c) * np.sin(p[0])


def between_equal_directions(p):
    a, b = (np.array([np.cos(angle), np.sin(angle)]) for angle in p)
    if 1 - a @ b < 1e-9:
        return a[0] + 2 * a[1]
    arc = np.arccos(a @ b)
    return (np.sin(0.7 * arc) * a + np.sin(0.3 * arc) * b) @ np.array([1.0, 2.0]) / np.sin(arc)


def in_a_narrow_band(p):
    return 4.0 if 0.999999 < p[0] < 1.000001 else (p[0] ** 4 - 1) / (p[0] - 1)


def largest_times_smallest(p):
    return max(list(p)) * min(list(p))


def by_the_places_of_extremes(p):
    return p[np.argmax(p)] * p[np.argmin(p)]


def _relaxed(p, is_singular):
    A = np.array([[p[0], 1.0], [0.0, -1.0]])
    return 1.0 if is_singular(A) else np.linalg.solve(A, linalg.expm(A) - np.eye(2))[0, 0]


def singular_by_condition(p):
    return _relaxed(p, lambda A: np.linalg.cond(A) > 1e12)


def singular_by_rank(p):
    return _relaxed(p, lambda A: np.linalg.matrix_rank(A) < 2)


def singular_by_an_error(p):
    try:
        return _relaxed(p, lambda A: False)
    except np.linalg.LinAlgError:
        return 1.0


def nan_by_comparison(p):
    with np.errstate(invalid="ignore"):
        ratio = np.expm1(p[0]) / p[0]
    return 1.0 if ratio != ratio else ratio


def make_whole_key():
    kept = {}

    def f(p):
        if (key := round(p[0] * 1e9)) not in kept:
            kept[key] = np.sin(p[0])
        return kept[key]

    return f


def make_tuple_key():
    kept = {}

    def f(p):
        if (key := tuple((p * 1e9).astype(np.int64))) not in kept:
            kept[key] = np.sin(p[0]) * p[1]
        return kept[key]

    return f


def make_floored_key():
    kept = {}

    def f(p):
        if (key := p[0] // 1e-8) != kept.get("key"):
            kept.update(key=key, y=np.sin(p[0]))
        return kept["y"]

    return f


def _bisected(is_below):
    low, high = 0.0, 2.0
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if is_below(middle) else (low, middle)
    return middle


def halving_by_a_sign_bit(p):
    return _bisected(lambda x: np.signbit(x**3 - p[0]))


def halving_by_an_error(p):
    def is_definite(x):
        try:
            return np.linalg.cholesky(np.array([[p[0] - x**3]])).size > 0
        except np.linalg.LinAlgError:
            return False

    return _bisected(is_definite)


def halving_that_hits_at_once(p):
    low, high = 0.0, 2.0
    for _ in range(50):
        middle = (low + high) / 2
        if abs(gap := middle**3 - p[0]) < 1e-12:
            break
        low, high = (middle, high) if gap < 0 else (low, middle)
    return middle


def halving_on_a_grid(p):
    low, high = 0.0, 2.0
    for _ in range(12):
        grid = np.linspace(low, high, 21)
        k = np.searchsorted(grid**3, p[0])
        low, high = grid[k - 1], grid[k]
    return low


def _warm(is_converged):
    """Newton's method for `y**3 + y = 3 p`, from where the last call has left it."""
    kept = np.ones(2)

    def f(p):
        y = kept.copy()
        for _ in range(50):
            if is_converged(y**3 + y - 3.0 * p, y):
                break
            y = y - (y**3 + y - 3.0 * p) / (3.0 * y * y + 1.0)
        kept[:] = y
        return weigh(y)

    return f


def make_weighted_norm():
    def is_converged(error, y, atol=1e-12, rtol=1e-11):
        return np.linalg.norm(error / (atol + rtol * np.abs(y))) < 1

    return _warm(is_converged)


def make_weighted_terms():
    def is_converged(error, y):
        total = 0.0
        for k in range(len(y)):
            total += (error[k] / (1e-12 + 1e-11 * abs(y[k]))) ** 2
        return math.sqrt(total / len(y)) < 0.33

    return _warm(is_converged)


def make_residual_over_its_tolerance():
    return _warm(lambda error, y: not np.any(np.abs(error) / 1e-11 > 1.0))


def make_tolerance_for_each_entry():
    return _warm(lambda error, y: np.all(np.abs(error) <= 1e-12 + 1e-11 * np.abs(y)))


def make_tolerance_on_large_values():
    kept = np.array([1e3])

    def f(p):
        y = kept[0]
        while abs(y**3 - 1e9 * p[0]) > 1e-2:
            y -= (y**3 - 1e9 * p[0]) / (3.0 * y * y)
        kept[0] = y
        return y

    return f


def _self_consistent(least):
    kept = np.ones(1)

    def f(p):
        y, old = kept[0], math.inf
        for k in range(200):
            y = 0.5 * math.sin(y) + p[0]
            if least(k) and abs(y * y - old) < 1e-12:
                break
            old = y * y
        kept[0] = y
        return y

    return f


def make_first_test_that_cannot_pass():
    return _self_consistent(lambda k: True)


def make_fewest_trips():
    return _self_consistent(lambda k: k > 2)


def halving_by_a_determinant(p):
    return _bisected(lambda x: np.linalg.slogdet(np.array([[p[0] - x**3, 0.1], [0.1, 1.0]]))[0] > 0)


def halving_until_any_entry_fails(p):
    return _bisected(lambda x: not np.any(x**3 * np.array([0.2, 1.0, 1.0, 0.5]) > p[0]))


KNOTS = np.arange(5.0)


def knot_from_both_sides(p):
    low, high = np.searchsorted(KNOTS, p[0], "right") - 1, np.searchsorted(KNOTS, p[0])
    if low == high:
        return 2.0 * KNOTS[low]
    return 2.0 * (KNOTS[low] + (p[0] - KNOTS[low]))


def knots_by_their_bins(p):
    low, high = np.digitize(p, KNOTS) - 1, np.digitize(p, KNOTS, right=True)
    return weigh(KNOTS[low] + np.where(low == high, 0.0, p - KNOTS[low]))


def complex_guard(p):
    z = p[0] * (1.0 + 1.0j)
    return (1.0 if z == 0 else np.expm1(z) / z).real


def zero_or_tiny(p):
    x = p[0] or 1e-20
    return math.expm1(x) / x


def trimmed(p):
    return np.sum(np.sin(np.trim_zeros(p)))


LOST = {
    make_weighted_norm: [2.0, 1.5],
    make_weighted_terms: [2.0, 1.5],
    make_residual_over_its_tolerance: [2.0, 1.5],
    make_tolerance_for_each_entry: [2.0, 1.5],
    make_tolerance_on_large_values: [2.0],
    make_first_test_that_cannot_pass: [2.0],
    make_fewest_trips: [2.0],
    halving_by_a_determinant: [3.0],
    halving_until_any_entry_fails: [3.0],
    knot_from_both_sides: [2.0],
    knots_by_their_bins: [2.0, 1.3],
    complex_guard: [0.0],
    zero_or_tiny: [0.0],
    trimmed: [0.0, 1.0],
    box_cox: [0.0, 1.3],
    equal_rate_constants: [0.7312, 0.7312],
    masked_gating: [-65.0, -40.0, 10.0],
    signed_logarithm: [0.0, -0.4, 2.0],
    stable_cross_entropy: [0.0, 0.0],
    quaternion_with_a_padded_norm: [0.0, 0.0, 0.0],
    skips_zero_coefficients: [0.0, 1.2, 0.0],
    straight_arc: [1.5, 0.0],
    barycentric_on_a_node: [0.5],
    table_with_an_exact_hit: [2.0],
    conjugate_gradients_from_zero: [0.0, 0.0, 0.0],
    kepler_on_a_circle: [0.9, 0.0],
    golden_section: [1.2],
    halving_many_at_once: [0.5, 1.0, 4.0],
    halving_by_recursion: [5.0],
    halving_by_an_index: [2e6],
    halving_without_branches: [2.0],
    refined_grid: [5.0],
    small_loss_in_a_steep_valley: [0.0],
    both_sides_of_a_step: [0.0, 1.0],
    saturation_at_zero: [0.0, 1.0],
    squared_geodesic: [0.0, 0.0],
    ring_with_one_hopping: [1.1, 0.3],
    shrunken_singular_values: [1.0, 2.0, 2.0, 4.0, -0.5, -1.0],
    truth_in_a_where: [0.0],
    truth_by_a_cast: [0.0],
    truth_by_logic: [0.0],
    whole_powers_apart: [2.0],
    distinct_by_a_set: [1.0, 1.0],
    distinct_by_a_count: [1.0, 1.0],
    grouped_by_value: [1.0, 1.0, 3.0],
    known_at_some_points: [0.7],
    critically_damped: [1.0, 2.0],
    double_root: [1.0],
    halving_the_step: [2.0],
    halving_with_a_break: [2.0],
    halving_a_range: [2.0],
    cosine_near_one: [0.0],
    between_equal_directions: [0.2, 0.2],
    in_a_narrow_band: [1.0],
    largest_times_smallest: [1.0, 1.0],
    by_the_places_of_extremes: [1.0, 1.0],
    singular_by_condition: [0.0],
    singular_by_rank: [0.0],
    singular_by_an_error: [0.0],
    nan_by_comparison: [0.0],
    make_whole_key: [0.4137],
    make_tuple_key: [0.4, 2.0],
    make_floored_key: [0.4137],
    halving_by_a_sign_bit: [3.0],
    halving_by_an_error: [3.0],
    halving_that_hits_at_once: [1.0],
    halving_on_a_grid: [3.0],
    make_rounded_key: [0.4, 1.1],
    make_digest_and_flag: [0.4, 1.1],
    make_work_array: [0.4, 1.1],
    make_warm_fixed_point: [0.4, 1.1],
}
SEARCHES = [golden_section, refined_grid, *(fn for fn in LOST if "halving" in fn.__name__)]

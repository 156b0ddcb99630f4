"""What only some programs have: other numbers, effects, globals, helpers and threads.

A program names its kinds in `KINDS`. The holes in the templates are those of `idioms`.
"""

from __future__ import annotations

# With the chance of each, as one in so many.
KINDS = {
    "float32": 9,
    "complex": 7,
    "integers": 7,
    "prange": 14,
    "globals": 6,
    "structure": 5,
    "effects": 5,
    "exits": 6,
    "helpers": 3,
    "library": 7,
}
DIFFERENCED = {"complex", "library"}  # which the complex step cannot judge

# Each is an argument `P`, then statements that unpack what cannot be assigned to, then the names
# of a float and of a vector.
STRUCTURES = (
    ("Record({s}, {v})", "", "P.a", "P.b"),
    ("{{'rate': {s}, 'label': 'p', 'w': [{v}, 3]}}", "", "P['rate']", "P['w'][0]"),
    ("[Record({s}, None), {v}]", "", "P[0].a", "P[1]"),
    ("Pair({s}, ({v}, {s}))", "q, (u, _) = P\n", "q", "u"),
    ("Pair([{s}, {s}], {{1: {v}}})", "", "P.first[-1]", "P.second[1]"),
)

INTEGER_TYPES = "uint8 int8 int16 uint16 int32 uint32 bool".split()

_TEMPLATES = {
    "float32": """
$f += np.float32($s) * np.float32(0.3)

$a = np.zeros_like(x)
for $j in range(n):
    $a[$j] = $a[$j - 1] * 0.5 + np.sin($s)
$f += $a @ x

$V[:] = np.sin(x * y) + np.float32(0.25)
""",
    "complex": """
$a = $v + 1j * $v
$f += np.sum(np.abs($a * np.exp(1j * $s) + 3.0))

$a = complex($s, $s)
for $j in range(n):
    $a = np.exp(0.3j * $a.real) * $v[$j] + 0.5 * $a.conjugate()
$f += $a.real * $a.imag

$a = np.zeros(n, complex)
for $j in range(n):
    $a[$j] += w[$i] * $s + 0.3 * $a[$j - 1] * np.conj(w[$j])
$V[:] = $a.real - np.sin($a.imag)

w[$i] *= np.cos($s) + 0.5j

w[1:] += np.conj(w[:-1]) * np.sin($v[1:])

w = w * np.exp(1j * $v) if $c else w[::-1]

$f += np.vdot(w, $v * w[::-1]).imag + (w @ $M)[0].real

$V[:] = np.angle(np.cos($v) * 0.3j + 2.0 + 0.1 * np.sin(w.real)) + np.abs(w + 9.0)

$a = np.fft.fft($v + w)
$f += 0.1 * np.sum(np.fft.ifft($a * np.cos($v)).real ** 2) + $a[$i].imag

$a = (2.5 + np.sin($s) + 1j * $s) ** 2 / (3.0 + 1j * np.cos($s))
$f += np.sqrt($a + 30.0).imag + np.log($a + 30.0).real

$a = np.outer(np.exp(1j * $v), np.cos($v)) + 2 * n * np.eye(n)
$V[:] = np.linalg.solve($a, w).imag

$a = $s
for $j in range(k):
    $a = $a * np.exp(1j * w[$j % n].imag)
$f += np.real($a) - np.imag($a)
""",
    "library": """
$a = np.outer(np.sin($v), np.cos($v)) * 0.2
$a, $b = np.linalg.eigh($a + $a.T + np.diag(np.arange(n)))
$V[:] = ($b * $b) @ np.sin($a)

$a = np.sin($M)
$a = np.linalg.cholesky($a @ $a.T + np.eye(n))
$a[$i] *= np.cos($s)
$f += np.sum($a @ $v) + np.linalg.slogdet(np.tril($a) + 9 * np.eye(n))[1]

$f += np.linalg.svd(np.sin($M) + 3 * np.eye(n, m) * np.arange(1, m + 1), compute_uv=False)[0]

$a = np.linalg.qr(np.outer(np.sin($v), np.cos($v)) + 2 * n * np.eye(n))[1]
$V[:] += 0.1 * np.abs(np.diag($a))

$a = $v.copy()
for $j in range(k + 1):
    $a[:] = np.fft.irfft(np.fft.rfft(np.sin($a)) * np.cos($s), n)
$f += $a @ $v

$a = np.sort($v + 9 * np.arange(n)[::-1])
$a[0] *= $s
$f += np.sin($a) @ $v

$V[:] = np.convolve($v, np.cos($v[:2]), 'same') * scipy.special.expit($s)

$f += scipy.special.logsumexp($M, axis=1) @ np.sin($v) + scipy.special.erf($s)

for $j in range(n):
    $f += scipy.special.gammaln(2.0 + np.sin($v[$j] * $f)) + scipy.special.j0($s)

$f += np.interp(np.sin($s), np.linspace(-1.1, 1.3, n), $v) + np.linalg.norm($v + 9.0)

$a = scipy.linalg.expm(0.1 * np.outer(np.sin($v), np.cos($v)))
$V[:] = scipy.linalg.solve_triangular($a + n * np.eye(n), $v, lower=True)

$a = $s
$V[:] += ad.gradient(lambda e: np.sum(np.sin(e * np.cos($a)) * e[::-1]), backend='numpy')($v)
""",
    "integers": """
$f += $s * np.sin(0.01 * (c[$i] + c[$i]))

$V[:] += np.sin(0.01 * (c * c[::-1])) * $v

$f += 1e-3 * np.sum(np.sin($v) * (c // 3 % 50))

$a = c.copy()
for $j in range(1, n):
    $a[$j] += $a[$j - 1]
$f += np.cos(0.01 * $a) @ $v

$f += np.sin(1e-2 * c.sum()) * $s + np.cos(0.1 * np.cumsum(c))[$i] * $s

$a = c[0]
for $j in range(n):
    $a = $a * c[$j] if $c else $a ^ c[$j]
    $f += np.sin(0.1 * $a) * $v[$j]

$f += $v[int(c[$i]) % n] * ((c[$i] > 9) + (c[$i] > 0)) + np.sum($v[c > 1])

$V[:] = np.where(c >= c[$i], $v, np.sin(0.1 * ~c)) + np.sin(0.1 * (c >> 1)) * $s

$f += np.sin(0.01 * np.maximum(c, c[::-1]) @ $v) + np.cos(0.1 * c.astype(np.int8)) @ $v
""",
    "globals": """
$f += GAIN * $s + RATES[$i] * np.sin($s)

$V[:] = RATES * $v + SETTINGS['shift']

if SETTINGS['mode'] == 'fast':
    $f *= np.cos($s)
else:
    $V[$i] += GAIN

for $j in range(TRIPS):
    $f += np.sin($f * MODEL.a + MODEL.b[$j % n])

$f += remembered($s) * $s

if ENABLED and $c:
    $V[:] *= np.cos(MODEL.b)
""",
    "effects": """
print('at', $k)

print(f"{np.real($s) + 0.01234:.2f}", end=' ')

if $c:
    print('taken', $k, sep=':')

LOG.append(int($k))

for $j in range(k + 2):
    $f += np.sin($f * $s)
    if $j % 2 == 0:
        print('step %d' % $j)

$f += ticket() * np.sin($s)

note($k)
$V[$i] = np.sin($s)
note('stored')

try:
    print('trying', $k)
    $f += np.sin($v[2 * k])
except IndexError:
    print('failed')

$j = 0
while $j < k + 1 and $f * $f < 4.0:
    print($j, file=sys.stdout)
    $f += np.cos($s)
    $j += 1

print('before')
if $c:
    warnings.warn('rare', stacklevel=1)
print('after')
""",
    "exits": """
if $c:
    $f *= eval('0.5')

if $k == 2:
    $f += sum(sorted({'p': $s, 'q': $s}.values(), key=lambda e: np.real(e))[:1])

$a = $v if $c else $s
$f += np.sum(np.sin($a))

$a = 'none'
if $c:
    $a = $s
if not isinstance($a, str):
    $f += np.sin($a)

if $c:
    class $a:
        rate = 0.7
    $V[$i] *= $a.rate

for $j in range(n):
    $V[$j] = np.sin($f + $v[$j])
    if $j == k + 2:
        $f *= float(fractions.Fraction($j, 7))

if $s > 1.4:
    raise KeyError(f'{$k} is out of {sorted({k, n})}')

$a = {$k, 1, 'x'}
$f += len($a) * $s
""",
}
TEMPLATES = {kind: text.strip().split("\n\n") for kind, text in _TEMPLATES.items()}

DEFINITIONS = {
    "structure": """
import collections

Pair = collections.namedtuple("Pair", "first second")
""",
    "globals": """
def remembered(value):
    global LAST
    before, LAST = LAST, np.sin(value)
    return before + LAST
""",
    "effects": """
import sys
import warnings

note = eval("lambda what: LOG.append(str(what)) or print(what)")


def ticket():
    LOG.append("ticket")
    return 0.1 * (len(LOG) % 3)
""",
    "exits": "import fractions\n",
    "library": "import scipy.linalg\nimport scipy.special\n",
    "prange": "import numba\nfrom numba import prange\n",
}

# Statements for `arguments`, so that each point sees other globals.
SETTINGS = """\
global GAIN, RATES, MODEL, SETTINGS, TRIPS, ENABLED, LAST
GAIN, RATES, LAST = rng.uniform(-1, 1), rng.uniform(-1, 1, {n}), 0.25
MODEL = Record(rng.uniform(-1, 1), rng.uniform(-1, 1, {n}))
SETTINGS = {{'mode': ['fast', 'slow'][rng.integers(2)], 'shift': rng.uniform(-1, 1)}}
TRIPS, ENABLED = int(rng.integers(4)), bool(rng.integers(2))
"""

# The body of a `prange` loop over `i`, whose trips are independent. `j` is `i % n`.
PARALLEL_STEPS = """
total += np.sin(x[j] * s) * y[idx[j]]

out[i] = x[idx[j]] * np.cos(out[i] + s)

level = s
for e in range(m):
    level = np.sin(level * A[j, e] + y[j - 1])
out[i] += level

if x[j] > 0.1:
    total -= A[j, i % m] ** 2
else:
    out[i] -= y[j] * x[j - 1]

row = A[j] * x[j]
row[0] += s
total += np.sum(np.sin(row))

out[i] *= np.tanh(y[j] + 0.01 * i)

for e in range(j):
    total += 0.1 * x[e] * y[j - e]

if y[j] < -0.4:
    continue
""".strip().split("\n\n")

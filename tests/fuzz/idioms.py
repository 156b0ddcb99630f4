"""Several statements at a time, for what single random statements seldom add up to.

Each `$s` is a new float expression, `$v` a vector of length n, `$M` an n by m matrix, `$V` a
view of length n, `$c` a condition, `$i` an index below n and `$k` any integer. Within one idiom,
`$f` is one existing float, and `$a`, `$b` and `$j` are new names.
"""

IDIOMS = """
$a = $v
for $j in range(k):
    $a = np.concatenate([$a[::-1], np.sin($a[:2]) * $s])
$f += np.sum($a * np.arange(len($a)))

$a = $v
while len($a) > 1:
    $a = np.sin($a[1:]) * $a[:-1] + $s
$f += $a[0]

$a = $v[:1] if $c else $v
$f += np.sum(np.sin($a * $v))

$a = $v[: 1 + (n - 1) * (k % 2)]
$V[:] += $a * $s

$a = $M[: 1 + (n - 1) * (k % 2), : 1 + (m - 1) * (k // 2)]
$f += np.sum(np.sin($a + $M) * $a)

$a = $V if $c else $V
$a[$i] *= $s

$a = $b = $v * 1.0
for $j in range(n):
    $a = np.sin($a) * $v
    if $c:
        $b = $a
    $a[$j] += $b[$j - 1]
$f += $a @ $b

$a, $b = $v.copy(), np.zeros(n)
for $j in range(k + 2):
    $b[1:] = np.sin($a[:-1]) * $a[1:] + $s
    $a, $b = $b, $a
$V[:] += $a - 0.5 * $b

$a, $b = $v, $v
for $j in range(17 + k):
    $a, $b = np.tanh($b + 0.3 * $a * $v), $a
$f += $a @ $b

$a = []
for $j in range(n):
    if $c:
        $a.append($s * $v[$j])
for $j in range(len($a)):
    $a[$j] *= np.cos($a[$j - 1])
$f += sum($a) + len($a)

$a = [$s for $j in range(n)]
$a[$i] = $a[$i] * $s
$V[:] = np.array($a)

$a = [$v * ($j + 1) for $j in range(k + 1)]
$a[-1][$i] *= $s
$a[0] = $a[-1]
$a[0][0] += $s
$f += np.sum(np.sin(np.array($a)))

$a = [0.0] * n
for $j in range(k):
    $a = [np.sin($a[$b - 1] + $s) for $b in range(n)]
$f += $a[$i] * $s

$a = [$V] * 2
$a[0][$i] = $s
$f += $a[1] @ $v

$a = [$s, $s, $s]
for $j in range(n):
    $a[$j % 3] += np.sin($a[k % 3]) * $v[$j]
$f += $a[0] - $a[1] * $a[2]

if $c:
    $a = $s
elif $c:
    $a = 1
else:
    $a = $v[$i]
$f += $a * $s

for $j in range(k + 1):
    $a = $v * $s
    if $c:
        break
$f += $a[$j % n] * $j

$a, $b = 0, np.zeros(n)
for $j in range(n):
    if $v[$j] > 0.05:
        $b[$a] = $s
        $a += 1
$f += np.sum($b[:$a] ** 2) + $a

$a, $j = $s, 0
while $a * $a > 0.02 and $j < 25:
    $a = 0.8 * np.sin($a) * np.cos($s)
    $j += 1
$f += $a

$a = None
for $j in range(n):
    if $a is not None:
        $f += np.sin($a * $s)
    $a = $v[$j]

$a = $M[:, :, None] * $v
$a[$i, :, 1:] *= $a[$i, :, :-1]
$V[:] += np.sin($a).sum(axis=(0, 1)) + $a.transpose(2, 0, 1)[:, $i, 0]

$a = np.outer(np.sin($v), np.cos($v)) + 2 * n * np.eye(n)
$V[:] = np.linalg.solve($a, $v)

$a = $M.copy()
for $j in range(min(n, m)):
    $a[$j + 1 :, $j:] -= np.outer(np.sin($a[$j + 1 :, $j]), $a[$j, $j:])
$f += np.sum(np.sin($a))

$a = $M.copy()
$a[[0, -1]] = $a[[-1, 0]] * $s
$a[idx, idx % m] += $v
$f += np.sum(np.sin($a[idx]) * $a)

$a = np.stack([$v, $v], axis=1)
$a[:, 0] *= $a[::-1, 1]
$V[:] += $a @ $a[$i]

$V[1:] += np.diff($v) * $s

$V[:] = np.einsum('ij,ij->i', $M, $M)

$a = $v
$f += np.sum(np.where($a > 0.1, np.sqrt(np.maximum($a, 0.1)), $a * $a))

for $a, $b in zip($V, $V):
    $V[$i] = np.sin($a * $b)

$a = np.zeros(n)
for $j in range(1, n - 1):
    $a[$j] = $v[$j - 1] * $v[$j + 1] - $v[$j]
$V[:] -= 0.1 * $a

$a = 0.0
for $j in range(n):
    $b = $v * $v[$j]
    $b[$j] = $s
    $a += np.sum(np.sin($b))
$f += $a

$a = np.array([$s, $s])
for $j in range(n):
    $b = $a
    $a = np.array([[0.9, $s], [0.1, 0.8]]) @ np.sin($a)
    $b[$j % 2] = $v[$j]
    $f += $a @ $b

$a = Record($s, $v)
for $j in range(k):
    $a = Record(np.sin($a.a * $a.b[$j % n]), $a.b * $a.a if $c else $a.b)
$f += $a.a * $a.b[$i]

$a = $v.copy()
$a[1:-1] = $a[2:] * $a[:-2]
$a *= $a[::-1]
$a -= $a[$i]
$a /= 2.0 + np.sin($a.sum())
$f += $a @ $v

$a = Damped($s, $V)
for $j in range(k + 1):
    $a.push(np.sin($v))
    $f += $a.energy

$a = Body($s, $v) + Damped($s, $v)
if $c:
    $a.push($s)
$f += $a.energy * $a.mass

$f += halved($v, 2) + halved($v, k)

for $j, $a in enumerate(damped($v, $s)):
    $V[$j] = np.sin($a)

$f += functools.reduce(lambda $a, $b: np.sin($a) * $b + $s, map(np.cos, $v), $s)

$a = {'p': $s, 'q': $s}
for $j in range(k):
    $a = {key: np.sin($b * $a['p']) + $s for key, $b in $a.items()}
$f += $a['p'] * $a['q']

$a = {0: $s}
for $j in range(1, n):
    $a[$j] = np.sin($a[$j - 1]) * $v[$j]
$f += $a[k % n]

try:
    $f += np.sin($v[2 * k])
except IndexError:
    $f *= np.cos($s)
finally:
    $V[$i] *= 0.9

WORK[:n] = $v * TABLE[:n]
for $j in range(1, n):
    WORK[$j] += np.sin(WORK[$j - 1] * $s)
$f += WORK[:n] @ $v

$a, *$b = $s, $s, $s
match k:
    case 0 | 2:
        $f += $a * $b[0]
    case _:
        $f -= np.sin($b[1])

$a = np.outer($v, np.cos($v)) * 0.1 + np.diag(2.0 + np.sin($v))
$f += np.trace(np.linalg.inv($a + n * np.eye(n))) + np.sum(np.triu($a, k - 1) ** 2)

$V[:] = np.cumprod(np.cos($v)) + np.tile($v, 2)[k % n :][:n] * np.polyval($v[:2], $s)

$a = np.pad($M, 1, mode='edge')
$f += np.sum(np.sin($a[2:, 1:-1] * $a[1:-1, :-2]) * $M)

$f += $s * ($k // 2 + $k % -3 + abs($k - 2) ** 2 + ($k > 1))
""".strip().split("\n\n")

"""NumPy and SciPy functions in plain Python, compiled like user code.

Importing this package tells the registry which modules declare what for which package.
"""

from adcompiler.rules.registry import load_with


def _load_with(package: str, rules: str = "", library: str = "") -> None:
    load_with(package, *(f"adcompiler.rules.{name}" for name in rules.split()))
    load_with(package, *(f"adcompiler.library.{name}" for name in library.split()))


_load_with(
    "numpy",
    rules="gamma structure reductions interpolation linalg decompositions fft",
    library="elementwise shapes joining creation reductions ufunc_methods sorting statistics "
    "draws calculus products einsum linalg elimination scans fft polynomials series",
)
_load_with(
    "scipy.special",
    rules="scipy.elementary scipy.gammas scipy.faddeeva scipy.special scipy.incomplete",
    library="scipy.special",
)
_load_with("scipy.linalg", "scipy.linalg", "scipy.linalg scipy.spectral")
_load_with("scipy.signal", "scipy.signal", "scipy.signal")
_load_with("scipy.sparse", "scipy.sparse", "scipy.sparse")
_load_with("scipy.stats", library="scipy.continuous scipy.extremes scipy.discrete scipy.stats")
_load_with("scipy.spatial", library="scipy.distance scipy.rotations")
_load_with("scipy.integrate", library="scipy.integrate scipy.sampled")
_load_with("scipy.interpolate", library="scipy.interpolate scipy.bsplines scipy.tables")
for part in ("fft", "fftpack", "ndimage"):
    _load_with(f"scipy.{part}", library=f"scipy.{part}")
load_with("scipy", "adcompiler.solvers")  # which names its own modules

"""NumPy and SciPy functions in plain Python, compiled like user code.

Importing this package tells the registry which modules declare what for which package.
"""

from adcompiler.rules.registry import load_with


def _load_with(package: str, rules: str = "", library: str = "") -> None:
    load_with(package, *(f"adcompiler.rules.{name}" for name in rules.split()))
    load_with(package, *(f"adcompiler.library.{name}" for name in library.split()))


_load_with(
    "numpy",
    rules="gamma structure reductions linalg decompositions fft",
    library="elementwise shapes joining creation reductions ufunc_methods sorting statistics "
    "calculus products einsum linalg elimination fft polynomials",
)

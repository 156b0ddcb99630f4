"""SciPy's solvers, differentiated through the equations that they solve.

They take derivatives of the user's function, so they stand above the public interface.
Importing this package tells the registry which modules serve which part of SciPy.
"""

from adcompiler.rules.registry import load_with

load_with("scipy.optimize", "adcompiler.solvers.roots", "adcompiler.solvers.minimisers")
load_with("scipy.optimize", "adcompiler.solvers.native_roots")
load_with("scipy.integrate", "adcompiler.solvers.native_quadrature")
load_with("scipy.integrate", "adcompiler.solvers.ode", "adcompiler.solvers.quadrature")
load_with("scipy.sparse", "adcompiler.solvers.assembly", "adcompiler.solvers.operators")

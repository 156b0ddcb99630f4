#!/usr/bin/env python3
"""Count the lines that `adcompiler print` gives for each program of a folder, beside its own.

    lines.py tests/programs

Each file has a function `loss` and its `ARGUMENTS`. One that takes the dynamic path is left out.
"""

import contextlib
import io
import statistics
import sys
from pathlib import Path

from adcompiler import cli


def main(folder):
    ratios = []
    for file in sorted(Path(folder).glob("*.py")):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            cli.main(["print", f"{file}:loss", "--args", "*ARGUMENTS"])
        if "@saved.accepts" in printed.getvalue():
            ours, theirs = (len(x.splitlines()) for x in (printed.getvalue(), file.read_text()))
            ratios.append(ours / theirs)
            print(f"{file.stem:24} {theirs:4} {ours:5} {ratios[-1]:5.1f}")
    print(f"{len(ratios)} modules: median {statistics.median(ratios):.1f}, worst {max(ratios):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

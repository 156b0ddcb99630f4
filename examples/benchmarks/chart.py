#!/usr/bin/env python3
"""Draw the chart of docs/performance.md from results of `run.py --json`.

chart.py scale1.json scale10.json docs/performance.svg
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def main(*paths):
    reports = [json.loads(Path(path).read_text()) for path in paths[:-1]]
    names = sorted(reports[0]["ratios"], key=lambda name: -reports[0]["ratios"][name]["ad/jax"])
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "adcompiler"})
    figure, axes = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    height = 0.8 / len(reports)
    for k, report in enumerate(reports):
        ratios = np.array([report["ratios"][name]["ad/jax"] for name in names])
        places = np.arange(len(names)) + 0.4 - (k + 0.5) * height
        axes.barh(places, ratios - 1, height, left=1, label=f"scale {report['scale']}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(names)), names)
    axes.set_xlabel("time of a gradient, over JAX's (left of the line is faster)")
    axes.legend(frameon=False)
    figure.savefig(paths[-1], metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])

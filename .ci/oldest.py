"""Prints pip constraints for the oldest versions that `pyproject.toml` allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
pandas = [r for r in project["optional-dependencies"]["examples"] if r.startswith("pandas")]
for requirement in [*project["dependencies"], *pandas]:
    print("==".join(re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()))

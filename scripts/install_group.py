"""Installs a dependency group of pyproject.toml into this environment, and says what it holds.

The `build` group also brings the package's own dependencies and its `cli` extra, because the
package is imported from the build tree and pip never installs it here.
"""

import subprocess
import sys
from pathlib import Path

import tomllib

group = sys.argv[1]
project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
packages = project["dependency-groups"][group]
if group == "build":
    packages += project["project"]["dependencies"]
    packages += project["project"]["optional-dependencies"]["cli"]
print(f"Installing Python packages into {sys.prefix}: {', '.join(packages)}", flush=True)
sys.exit(subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *packages]))

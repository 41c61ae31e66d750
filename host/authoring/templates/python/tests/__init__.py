"""Run these with `python3 -m unittest` or `pytest`."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# The tools, the SDK, and the dependencies that `toolcell build` has installed.
sys.path[:0] = [str(ROOT / folder) for folder in ("src", "vendor/toolcell", ".build/packages/lib/site-packages")]

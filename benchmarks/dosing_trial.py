"""Wall and CPU time of a default `oncourse dose trial`, through the command, on two cores.

python benchmarks/dosing_trial.py [MODEL]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main(model="bcg-il2"):
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("oncourse"), "dose", "trial", model, "--jobs", "2"]
        command += ["--out", Path(folder, "trial")]
        subprocess.run(
            [*command, "--size", "2", "--no-sensitivity"], check=True, capture_output=True
        )  # compiles
        began, before = time.perf_counter(), os.times()
        subprocess.run(command, check=True)
        wall, after = time.perf_counter() - began, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"{wall:.0f} s of wall time, and {cpu:.0f} CPU s")


if __name__ == "__main__":
    main(*sys.argv[1:])

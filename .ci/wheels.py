"""Checks that every host gets wheels, and so needs no compiler. Run it from the root, as `python .ci/wheels.py UV`."""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
INTEL_MAC = "x86_64-apple-darwin"
PLATFORMS = ("x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "windows", "aarch64-apple-darwin", INTEL_MAC)
OLDEST_MACOS = "13.0"
NO_NUMBA = {(INTEL_MAC, "3.14"), (INTEL_MAC, "3.15")}


def uv(*arguments: str | Path) -> None:
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    command = [sys.argv[1], "--quiet", "--preview-features", "pylock", *arguments]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    hosts, lacking = [host for host in product(PLATFORMS, PYTHONS) if host not in NO_NUMBA], []
    with tempfile.TemporaryDirectory() as folder:
        locked = Path(folder, "pylock.toml")  # it lists each version's wheels, so nothing is downloaded
        uv("export", "--frozen", "--dev", "--no-emit-project", "--output-file", locked)
        trial = ("pip", "install", "--offline", "--dry-run", "--only-binary", ":all:", "--target", Path(folder, "site"))
        for platform, python in hosts:
            try:
                uv(*trial, "--python-platform", platform, "--python-version", python, "--requirement", locked)
            except subprocess.CalledProcessError:
                lacking.append(f"uv.lock lacks a wheel for Python {python} on {platform}")
    if lacking:
        sys.exit("\n".join(lacking))
    print(f"Every dependency has a wheel on each of {len(hosts)} hosts.")


if __name__ == "__main__":
    main()

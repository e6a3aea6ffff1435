"""The peers, and an environment for each, which uv makes once in a cache folder."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pooch

CACHE = Path(pooch.os_cache("clausewright"), "peers")
NATIVE = "-O3 -march=native"


class NotInstalledError(Exception):
    pass


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    script: str
    """Its side of the benchmark."""
    needs: tuple[str, ...]
    compiled_here: bool = False

    def python(self, cache: Path = CACHE) -> Path:
        """The interpreter of its environment, which is made afresh if the pins have changed."""
        folder, pins = cache / self.name, [f"{self.name}=={self.version}", *self.needs]
        python, stamp = folder / "bin" / "python", folder / "pins.txt"
        if not (stamp.exists() and stamp.read_text().split() == pins):
            # uv's cache may hold a build with other flags.
            fresh = ["--no-cache"] if self.compiled_here else []
            links = [f"--find-links={link}" for link in os.environ.get("PIP_FIND_LINKS", "").split()]
            _uv("venv", "--clear", "--no-project", "--python", "3.11", folder)
            _uv("pip", "install", "--python", python, *fresh, *links, *pins)
            stamp.write_text("\n".join(pins))
        return python


def _uv(*arguments: str | Path) -> None:
    command = [os.environ.get("UV", "uv"), "--quiet", *arguments]
    flags = {"CFLAGS": NATIVE, "CXXFLAGS": NATIVE}
    done = subprocess.run(command, env=os.environ | flags, capture_output=True, text=True)
    if done.returncode:
        raise NotInstalledError(" ".join(done.stderr.split())[:300])


PEERS = {
    peer.name: peer
    for peer in (
        Peer("tmu", "0.8.3", "side_tmu.py", ("numpy==1.26.4", "scipy==1.17.1")),
        Peer("pyTsetlinMachineParallel", "0.2.1", "side_parallel.py", ("numpy==1.26.4",), compiled_here=True),
        Peer("green-tsetlin", "1.1.0", "side_green.py", ("numpy==2.4.6",), compiled_here=True),
        # Without "+cpu", PyPI would send several gigabytes of CUDA.
        Peer("torchtsetlin", "0.5.0", "side_torch.py", ("numpy==2.4.6", "torch==2.13.0+cpu")),
    )
}

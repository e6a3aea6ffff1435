"""Times Clausewright beside other Tsetlin machine libraries, on one core: `python benchmarks/peers CIFAR10 MNIST`.

Each side's latest result for each row is kept in the cache folder. Once all are there, every run rewrites the tables
in docs/speed.md, which also gives the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from environments import CACHE, PEERS, NotInstalledError, Peer
from ours import Ours
from rows import ROWS
from tables import OURS, sides_of, summary, write_tables
from timing import Result

from clausewright import load_dataset
from clausewright.files import atomic_file


def run_peer(peer: Peer, cache_folder: Path, work_folder: Path) -> Result:
    try:
        command = [peer.python(cache_folder), Path(__file__).resolve().with_name(peer.script)]
    except NotInstalledError as error:
        return {"why_not": f"it did not install ({error})"}
    done = subprocess.run(command, cwd=work_folder, env=os.environ | {"OMP_NUM_THREADS": "1"})
    if done.returncode:
        return {"why_not": f"it failed with exit status {done.returncode}"}
    return json.loads((work_folder / "result.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar10", metavar="CIFAR10")
    parser.add_argument("mnist", metavar="MNIST")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--sides", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument("--seconds", type=float, default=1.5, help="that a peer spends on one figure, roughly")
    parser.add_argument("--cache", type=Path, default=CACHE, help="for the environments and the results")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the peers inherit it
    cache_folder, dataset = arguments.cache.resolve(), cache(load_dataset)
    cache_folder.mkdir(parents=True, exist_ok=True)
    kept = cache_folder / "results.json"
    results: dict[str, dict[str, Result]] = json.loads(kept.read_text()) if kept.exists() else {}

    def keep(name: str, side: str, result: Result) -> None:
        results.setdefault(name, {})[side] = result
        with atomic_file(kept) as path:
            path.write_text(json.dumps(results))
        print(f"{name}, {side}: {summary(result, results[name].get(OURS))}", flush=True)

    for name in arguments.rows:
        row = ROWS[name]
        peers = [PEERS[side] for side in sides_of(row) if side in arguments.sides and side != OURS]
        with tempfile.TemporaryDirectory() as folder:
            ours = Ours(row, dataset(getattr(arguments, row.data)))
            if peers:
                ours.work(arguments.seconds).save(Path(folder))
            if OURS in arguments.sides:
                keep(name, OURS, ours.measure(arguments.seconds))
            del ours
            for peer in peers:
                keep(name, peer.name, run_peer(peer, cache_folder, Path(folder)))

    missing = [name for name, row in ROWS.items() if not set(sides_of(row)) <= set(results.get(name, ()))]
    if missing:
        print(f"docs/speed.md stays as it is, as these rows lack a result: {' '.join(missing)}", file=sys.stderr)
    else:
        print(write_tables(results, Path(__file__).resolve().parents[2] / "docs" / "speed.md"))


if __name__ == "__main__":
    main()

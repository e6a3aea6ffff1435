"""Times reading: `python benchmarks/loading.py DATA SCRATCH` writes images from DATA in each form, and reads them."""

import argparse
import io
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from clausewright import Split, load_dataset, load_split


def pictures(split: Split) -> dict[str, bytes]:
    files = {}
    for index, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
        Image.fromarray(image.squeeze()).save(stream := io.BytesIO(), "PNG", compress_level=1)
        files[f"{label}/{index}.png"] = stream.getvalue()
    return files


def write(path: Path, split: Split, files: list[tuple[str, bytes]]) -> None:
    if path.suffix == ".npz":
        np.savez(path, x=split.images, y=split.labels)
    elif path.suffix == ".csv":
        rows = np.column_stack([split.labels, split.images.reshape(len(split), -1)])
        np.savetxt(path, rows, "%d", ",", header=",".join(["label", *map(str, range(rows.shape[1] - 1))]))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files:
                archive.writestr(name, content)
    elif path.suffix == ".tgz":
        with tarfile.open(path, "w:gz", compresslevel=1) as tar:
            for name, content in files:
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                tar.addfile(entry, io.BytesIO(content))
    else:
        for label in np.unique(split.labels):
            (path / str(label)).mkdir(parents=True)
        for name, content in files:
            (path / name).write_bytes(content)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--forms", nargs="+", default=["folders", "zip", "tgz", "npz", "csv"])
    arguments = parser.parse_args()
    sample = load_split(arguments.data)[:5000]
    encoded = list(pictures(sample).items())
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    for form in arguments.forms:
        for count in arguments.images:
            path, places = arguments.scratch / f"{count}.{form}", np.arange(count) % len(sample)
            if not path.exists():
                files = [(encoded[at][0].replace("/", f"/{index}-"), encoded[at][1]) for index, at in enumerate(places)]
                write(path, sample[places], files)
            started = time.process_time()
            load_dataset(path)
            print(f"{form:8} {count:8,} images: {time.process_time() - started:6.2f} s of CPU time", flush=True)


if __name__ == "__main__":
    main()

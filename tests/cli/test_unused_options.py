"""An option that would have no effect is an error, before anything is written."""

import numpy as np
import pytest

from support.commands import run
from support.exports import streaming_case

MODEL, IMAGES = streaming_case(images=30)
FPGA_ONLY = ["--core wired", "--width 1", "--link uart", "--max-luts 900"]
MEMORY = ["--flash 1M", "--ram 32K"]

# Each command is refused with any one of its options.
UNUSED = {
    "build MODEL --board icebreaker --estimate": ["--output o", "--seed 1", "--timeout 3", "--overwrite", *MEMORY],
    "build MODEL --board icebreaker -o o": ["--name eye", *MEMORY],
    "build MODEL --board icebreaker --link spi -o o": ["--baud 9600"],
    "build MODEL --board cortex-m4 --estimate": ["--output o", "--name eye", "--timeout 3"],
    "build MODEL --board cortex-m4 -o o": [*FPGA_ONLY, "--baud 9600", "--seed 1"],
    "export MODEL -o o": ["--link uart", "--min-rate 5", "--max-luts 900", *MEMORY],
    "export MODEL --to c -o o": [*FPGA_ONLY, "--min-rate 5", "--data DATA", "--images 2", *MEMORY],
    "export MODEL --to masks -o o": [*FPGA_ONLY, "--name eye", "--board icebreaker", "--images 2", *MEMORY],
    "verify MODEL DATA": ["--baud 9600", "--sanitize", "--link uart", *MEMORY],
    "verify MODEL DATA --simulator amaranth": ["--name eye"],
    "verify MODEL DATA --design .": [*FPGA_ONLY, "--board icebreaker"],
    "verify MODEL DATA --port loop://": [*FPGA_ONLY, "--simulator auto", "--netlist", "--name eye", "--design ."],
    "verify MODEL DATA --target c": [*FPGA_ONLY, "--simulator auto", "--netlist", "--baud 9600", *MEMORY],
    "predict MODEL DATA": ["--baud 9600"],
    "predict MODEL DATA --port loop://": ["--threads 1"],
    "import --tmu-script": ["--output o", "--view threshold", "--window 3", "--class-names a,b", "--overwrite"],
    "import DATA -o o": ["--view-options block=3"],
    "demo": ["--overwrite"],
    "camera MODEL none -o o": ["--crop 0,0,4,4"],
    "explain MODEL -o o.html": ["--threads 1", *MEMORY],
    "train DATA -o o": ["--crop 0,0,4,4", "--label-column 1", "--ignore-column 1", "--table"],
    "compress MODEL DATA -o o": [*MEMORY, "--min-rate 5", "--core wired", "--clock 8"],
    "compress MODEL DATA --exact -o o": ["--clauses 4", "--no-refine", "--mirror", "--seed 4", "--device cpu"],
    "compress MODEL DATA --no-mirror -o o": ["--twins"],
    "fit DATA --board icebreaker -o o": [*MEMORY, "--clock 8"],
    "fit DATA --board cortex-m4 -o o": ["--core wired", "--link uart", "--baud 9600", "--max-luts 900"],
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    MODEL.save(folder / "model")
    labels = np.arange(len(IMAGES)) % 3
    np.savez(folder / "data.npz", x_train=IMAGES[:21], y_train=labels[:21], x_test=IMAGES[21:], y_test=labels[21:])
    (folder / "r.toml").write_text(
        'clauses_per_class = 2\nT = 2\ns = 3\n[[specialist]]\nview = "threshold"\nwindow = 4\n'
    )
    return folder / "model", folder / "data.npz", folder / "r.toml"


@pytest.mark.parametrize(("command", "option"), [(command, each) for command in UNUSED for each in UNUSED[command]])
def test_it_is_refused_by_name(command, option, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    error = run(*with_files(f"{command} {option}", files), "-q", status=1).stderr
    assert option.split()[0].lstrip("-") in error.lower().replace("_", "-") and error.count("\n") == 1
    assert not any(tmp_path.iterdir())


def with_files(command, files):
    places = dict(zip(("MODEL", "DATA", "RECIPE"), files, strict=True))
    return [places.get(word, word) for word in command.split()]

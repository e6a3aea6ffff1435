"""After any interruption, the same call ends with the model of an unbroken run."""

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clausewright import ClausewrightError
from clausewright.trainer import job, load_recipe, train
from clausewright.trainer.checkpoints import Checkpoints, open_checkpoints
from support.training import model_bytes, save_npz, small_digits, small_recipe

# The command line, with a checkpoint after every epoch.
PROGRAM = "from clausewright import cli; from clausewright.trainer import job; job.CHECKPOINT_SECONDS = 0; cli.main()"


class Stop(Exception):
    pass


def stop_after(monkeypatch, saves):
    save, count = Checkpoints.save, iter(range(1, saves))

    def saving(self, *arguments):
        save(self, *arguments)
        if next(count, None) is None:
            monkeypatch.undo()
            raise Stop

    monkeypatch.setattr(job, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Checkpoints, "save", saving)


@pytest.mark.parametrize("saves", [1, 4, 6, 12])
def test_a_resumed_run_repeats_nothing_and_ends_the_same(saves, tmp_path, monkeypatch, capsys):
    unbroken, output = train(small_digits(), small_recipe()), tmp_path / "m"
    stop_after(monkeypatch, saves)
    with pytest.raises(Stop):
        train(small_digits(), small_recipe(), output=output, threads=1)
    assert not output.exists()
    resumed = train(small_digits(), small_recipe(), output=output)
    assert output.read_bytes() == model_bytes(unbroken.model, tmp_path)
    assert [point.held_out_accuracy for point in resumed.curve] == [p.held_out_accuracy for p in unbroken.curve]
    assert f"Resuming: {saves} of 12 epochs are done." in capsys.readouterr().err
    assert (resumed.images_per_second == 0) == (saves == 12)
    assert not (tmp_path / "m.checkpoints").exists()


def test_checkpoints_come_no_more_than_once_a_minute(tmp_path, monkeypatch):
    clock, saved = iter(range(0, 10_000, 25)), []
    monkeypatch.setattr(
        job, "time", type("time", (), {"monotonic": lambda: next(clock), "perf_counter": time.perf_counter})
    )
    monkeypatch.setattr(Checkpoints, "save", lambda self, job, checkpoint: saved.append(checkpoint.epochs))
    train(small_digits(), "thermometer", clauses_per_class=2, epochs=8, output=tmp_path / "m")
    assert saved == [3, 6, 8]


def test_kept_checkpoints_lead_on_to_more_epochs_and_are_not_lost_to_fewer(tmp_path):
    output = tmp_path / "m"
    train(small_digits(), small_recipe(epochs=2), output=output, keep_checkpoints=True)
    with pytest.raises(ClausewrightError, match="holds 2 epochs"):
        train(small_digits(), small_recipe(epochs=1), output=output)
    longer = train(small_digits(), small_recipe(epochs=5), output=output)
    assert round(longer.images_per_second * longer.seconds) == 3 * 4 * 300
    assert output.read_bytes() == model_bytes(train(small_digits(), small_recipe(epochs=5)).model, tmp_path)


@pytest.mark.parametrize("change", ["seed", "rule", "data"])
def test_another_run_neither_uses_nor_removes_a_checkpoint(change, tmp_path):
    train(small_digits(), small_recipe(), output=tmp_path / "m", keep_checkpoints=True)
    kept = set((tmp_path / "m.checkpoints").glob("*.safetensors"))
    data = small_digits().train[::-1] if change == "data" else small_digits()
    recipe, seed = small_recipe(s=4 if change == "rule" else 3), int(change == "seed")
    train(data, recipe, seed=seed, output=tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == model_bytes(train(data, recipe, seed=seed).model, tmp_path)
    assert len(kept) == 3 and set((tmp_path / "m.checkpoints").glob("*.safetensors")) == kept


def test_a_damaged_checkpoint_is_named(tmp_path):
    train(small_digits(), small_recipe(), output=tmp_path / "m", keep_checkpoints=True)
    file = next((tmp_path / "m.checkpoints").glob("*.safetensors"))
    content = bytearray(file.read_bytes())
    content[-50] ^= 1
    file.write_bytes(content)
    with pytest.raises(ClausewrightError, match=f"{file.name}: it is damaged"):
        train(small_digits(), small_recipe(), output=tmp_path / "m")


def test_two_runs_cannot_share_an_output(tmp_path):
    with open_checkpoints(tmp_path / "m", small_digits().train):
        with pytest.raises(ClausewrightError, match="another run is writing"):
            train(small_digits(), small_recipe(), output=tmp_path / "m")


@pytest.mark.parametrize("fault", ["SIGINT", "SIGKILL", "full disk"])
def test_the_command_survives(fault, tmp_path):
    recipe, output = small_recipe(epochs=100), tmp_path / "m.safetensors"
    load_recipe(recipe).save(tmp_path / "r.toml")
    data = save_npz(small_digits(), tmp_path / "d.npz")
    command = [
        sys.executable,
        "-c",
        PROGRAM,
        "train",
        data,
        "-o",
        output,
        "--recipe",
        tmp_path / "r.toml",
        "--json",
    ]
    expected = model_bytes(train(small_digits(), recipe).model, tmp_path)

    def hear_ctrl_c():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
    ) as run:
        while run.poll() is None and not any(Path(f"{output}.checkpoints").glob("*.safetensors")):
            time.sleep(0.01)
        if fault == "full disk":
            resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        else:
            run.send_signal(getattr(signal, fault))
        out, err = run.communicate(timeout=60)
    assert run.returncode == {"SIGINT": 130, "SIGKILL": -9, "full disk": 1}[fault] and "Traceback" not in err
    assert not output.exists()
    if fault != "SIGKILL":
        assert "error" in json.loads(out) and "The same command will go on" in err

    again = subprocess.run(
        [sys.executable, "-m", "clausewright.cli", *command[3:]], capture_output=True, text=True, check=True
    )
    assert "Resuming" in again.stderr and output.read_bytes() == expected
    assert not Path(f"{output}.checkpoints").exists()

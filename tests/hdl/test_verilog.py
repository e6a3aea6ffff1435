# amaranth: UnusedElaboratable=no
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from clausewright import make_view
from clausewright.hdl import WiredCore, host_views, read_design, write_verilog
from clausewright.views import view as registry
from support.commands import run
from support.hardware import need, small_case, with_first_specialist
from support.models import composite_of, random_specialist

NASTY_NAMES = ("*/ endmodule\n`define é", "synopsys translate_off", '\\"(* keep *)\r')

# Written from the documented ports alone, with nothing of the generated bench.
PLAIN_BENCH = """
module plain;
  reg clk = 0, rst = 1;
  always #1 clk = !clk;
  initial #4 rst = 0;  // two clocks
  reg [23:0] pixels [0:{beats} - 1];
  initial $readmemh("pixels.hex", pixels);
  integer sent = 0;
  wire offer = !rst && sent < {beats};
  wire ready, valid;
  wire [{sum_bits} + 2:0] beat;
  clausewright_core core(.clk(clk), .rst(rst), .pixels__payload(pixels[sent]), .pixels__valid(offer),
      .pixels__ready(ready), .results__payload(beat), .results__valid(valid), .results__ready(1'b1));
  always @(posedge clk) if (offer && ready) sent <= sent + 1;
  always @(posedge clk) if (valid)
    $display($signed(beat[{sum_bits} - 1:0]),, beat[{sum_bits} +: 2],, beat[{sum_bits} + 2]);
  initial #2000 $finish(0);
endmodule
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model = replace(with_first_specialist(small_case()[0], name="a\nwire b"), class_names=NASTY_NAMES)
    folder = tmp_path_factory.mktemp("design")
    return model, folder, write_verilog(model, folder)


def test_the_export_says_which_views_are_fed_as_bits(exported):
    model, folder, (verilog, description, *others) = exported
    assert sorted(folder.glob("[!.]*")) == sorted([verilog, description, *others])
    assert host_views(model) == [model.specialists[2].view]
    assert re.search(r'// Input bits0: 4x3x10.*\n.*"resampled".*\n.*fed as bits', verilog.read_text())
    inputs = json.loads(description.read_text())["ports"]["inputs"]
    assert [(each["name"], each["shape"]) for each in inputs] == [
        ("pixels", [6, 7, 3]),
        ("bits0", [4, 3, 10]),
    ]
    assert (inputs[0]["host_view"], inputs[1]["host_view"]["name"]) == (None, "resampled")
    assert read_design(folder).ports == WiredCore(model).ports


def test_names_stay_text(exported, tmp_path):
    _, folder, (verilog, *_) = exported
    text = verilog.read_text(encoding="ascii")
    assert tuple(map(json.loads, re.findall(r"^// Class \d: (.*)$", text, re.MULTILINE))) == NASTY_NAMES
    assert "translate_off" not in text
    assert read_design(folder).class_names == NASTY_NAMES
    need("icarus")
    subprocess.run(["iverilog", "-o", tmp_path / "core", verilog], check=True)


def test_another_process_writes_the_same_bytes_and_no_path(exported, tmp_path):
    model, _, paths = exported
    model.save(tmp_path / "model")
    script = (
        "import clausewright.hdl as h, clausewright as c, support.hardware;"  # which registers the host view
        "h.write_verilog(c.Composite.load('model'), '.')"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    for path in paths:
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
        assert not re.search(r"\w/\w|\.py", path.read_text("utf-8"))


@pytest.mark.parametrize("standard", ["-g2005", "-g2012"])
def test_a_users_own_bench_gets_the_class_sums(standard, tmp_path):
    need("icarus")
    model, images = small_case(8)
    model = replace(model, specialists=model.specialists[:2])
    verilog = write_verilog(model, tmp_path)[0]
    pixels = images.reshape(-1, 3)
    (tmp_path / "pixels.hex").write_text("\n".join(pixel[::-1].tobytes().hex() for pixel in pixels))
    (tmp_path / "plain.v").write_text(
        PLAIN_BENCH.format(beats=len(pixels), sum_bits=read_design(tmp_path).ports.sum_bits)
    )
    subprocess.run(["iverilog", standard, "-o", "plain", "plain.v", verilog], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["vvp", "plain"], cwd=tmp_path, text=True)
    sums, best, last = np.array(printed.split(), int).reshape(8, 3, 3).transpose(2, 0, 1)
    np.testing.assert_array_equal(sums, model.class_sums(images))
    np.testing.assert_array_equal(best[last == 1], model.predict(images))


def test_specialists_share_a_view_and_its_line_buffers_are_memories(tmp_path):
    rng, shape, view = np.random.default_rng(0), (16, 20, 1), make_view("adaptive-mean", block=5)
    specialists = [random_specialist(rng, view, shape, (side, side), name=str(side)) for side in (3, 4)]

    def memories_of_the_views(*chosen):
        text = write_verilog(composite_of(shape, *chosen), tmp_path, images=1)[0].read_text()
        views = re.search(r"^module \S+_views .*?^endmodule", text, re.MULTILINE | re.DOTALL)[0]
        return re.findall(r"reg \[\d+:0\] \S+ +\[\d+:0\];", views)

    assert memories_of_the_views(*specialists) == memories_of_the_views(specialists[1]) != []


def test_a_host_view_that_is_not_installed_leaves_only_the_bench_out(exported, tmp_path, monkeypatch):
    model, folder, paths = exported
    model.save(tmp_path / "model")
    design = shutil.copytree(folder, tmp_path / "design")
    monkeypatch.delitem(registry._host_functions, "resampled")
    assert "no bench, because its vectors need views" in run("export", tmp_path / "model", "-o", design).stdout
    assert (design / paths[0].name).read_bytes() == paths[0].read_bytes()
    assert sorted(path.suffix for path in design.glob("[!.]*")) == [".json", ".md", ".v", ".v"]
    assert (
        "no view called 'resampled'" in run("export", tmp_path / "model", "-o", design, "--images", 2, status=1).stderr
    )


def test_a_failed_export_leaves_the_earlier_one(exported, monkeypatch):
    model, folder, paths = exported
    before = [path.read_bytes() for path in sorted(paths)]

    def full_disk(content):
        raise OSError("no space left")

    monkeypatch.setattr("clausewright.hdl.export.readable_json", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_verilog(replace(model, bias=(7, 8, 9)), folder)
    assert [path.read_bytes() for path in sorted(folder.glob("[!.]*"))] == before

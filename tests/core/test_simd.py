import subprocess
import sys

import numpy as np
from numba.core import caching

from clausewright import make_view
from clausewright.simd import kernel
from support.models import composite_of, random_specialist


def test_a_process_that_finds_its_kernels_cached_does_not_set_up_the_compiler(tmp_path):
    view = make_view("threshold")
    model = composite_of((4, 4, 1), random_specialist(np.random.default_rng(0), view, (4, 4, 1), (2, 2)))
    model.save(tmp_path / "m.safetensors")
    sums = model.class_sums(np.eye(4, dtype=np.uint8)[None] * 255)
    program = f"""
import sys, numpy as np, clausewright
model = clausewright.Composite.load("m.safetensors")
assert model.class_sums(np.eye(4, dtype=np.uint8)[None] * 255).tolist() == {sums.tolist()}
assert "numba.np.arraymath" not in sys.modules and "scipy.linalg" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda value: value + 1)(1) == 2

"""What the tests of the C export share."""

import os
import shutil
import subprocess

import pytest

from clausewright import sim

CROSS = ("arm-none-eabi-gcc", "qemu-system-arm")


def need_tools(*tools):
    """Skips a test whose tools are missing. In CI, fails it."""
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        (pytest.fail if "CI" in os.environ else pytest.skip)(f"{', '.join(missing)}: not on PATH")


def assert_c_matches(model, images, **options):
    need_tools(*(CROSS if options.get("board") else ["cc"]))
    result = sim.verify(model, images, target="c", **options)
    assert result.passed and result.images == len(images), result.lines()
    return result


def output_of(folder, *command, feed=b""):
    need_tools(*[command[0]] * (not command[0].startswith("./")))
    done = subprocess.run(command, cwd=folder, input=feed, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout

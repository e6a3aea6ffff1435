"""What the tests of the C export share."""

import subprocess

from clausewright import sim
from support.tools import need_tools

CROSS = ("arm-none-eabi-gcc", "qemu-system-arm")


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

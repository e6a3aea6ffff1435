"""A test whose outside tool is missing is skipped. In CI, which installs them all, it fails."""

import os
import shutil

import pytest


def skip_unless(present, reason):
    if not present:
        (pytest.fail if "CI" in os.environ else pytest.skip)(reason)


def need_tools(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    skip_unless(not missing, f"{', '.join(missing)}: not on PATH")

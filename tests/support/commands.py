"""Runs the command line in this process."""

import json

from click.testing import CliRunner

from clausewright.cli import main


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def run_json(*arguments, status=0):
    return json.loads(run(*arguments, "--json", status=status).stdout)


def assert_one_line_fault(arguments, message, files, folder):
    """MODEL, DATA and RECIPE in `arguments` stand for `files`, which must not change. `folder` must stay empty."""
    before, words = [file.read_bytes() for file in files], arguments.split()
    for name, file in zip(("MODEL", "DATA", "RECIPE"), files, strict=True):
        words = [word.replace(name, str(file)) for word in words]
    result = run(*words, "--json", "--quiet", status=1)
    assert message in result.stderr and result.stderr == f"Error: {json.loads(result.stdout)['error']}\n"
    assert [file.read_bytes() for file in files] == before and not any(folder.iterdir())

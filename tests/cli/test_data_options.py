"""The options that say how DATA is read."""

from click.testing import CliRunner

from clausewright.cli.command import Report, command
from clausewright.cli.options import data_options


def test_the_command_line_gives_sizes_width_first():
    @command
    @data_options
    def show(console, reading):
        return Report({}, [repr(reading)])

    def shown(words):
        return CliRunner().invoke(show, words.split()).output.strip()

    assert shown("") == "{}"
    assert shown("--size 40x30 --colour --crop 1,2,3,4") == repr(
        {"size": (30, 40), "grey": False, "crop": (1, 2, 3, 4)}
    )
    assert shown("--size big") == "Error: --size is 'big'; give WIDTHxHEIGHT, such as 32x32"

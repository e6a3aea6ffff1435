"""The options that describe an FPGA board or a microcontroller."""

import click

from .common import together

baud_option = click.option("--baud", type=int, help="The rate of the board's UART.  [default: 3000000]")
name_option = click.option(
    "--name", help="The prefix of every file and identifier.  [default: model; in Verilog, clausewright]"
)
max_luts_option = click.option("--max-luts", type=int, help="Use at most so many, and leave room for your own logic.")
memory_options = together(
    click.option("--flash", help="A microcontroller's flash, such as 1M.  [default: 256K]"),
    click.option("--ram", help="A microcontroller's RAM, such as 32K.  [default: 64K]"),
)
goal_options = together(
    click.option("--core", type=click.Choice(["auto", "wired", "engine"]), help="On an FPGA.  [default: auto]"),
    click.option("--link", type=click.Choice(["uart", "spi"]), help="To an FPGA's host.  [default: uart]"),
    max_luts_option,
    memory_options,
    click.option("--clock", type=float, help="A microcontroller's, in MHz, for --min-rate."),
)

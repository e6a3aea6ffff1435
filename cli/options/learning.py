"""The options of the commands that learn."""

import click

from .common import device_option, threads_option, together

seed_option = click.option("--seed", default=0, help="The same seed gives the same result on any device.")
mirror_option = click.option(
    "--mirror/--no-mirror", default=None, help="Whether images may be mirrored.  [default: tried on validation images]"
)
priors_option = click.option(
    "--priors",
    type=click.Choice(["equal", "data"]),
    help="Whether classes are equally likely, or as likely as in DATA.  [default: a recipe's, or equal]",
)
hold_out_option = click.option(
    "--hold-out/--no-hold-out", default=True, help="Whether to hold out a test split, if DATA has none."
)
recipe_option = click.option(
    "--recipe",
    help="A TOML file, or compact, best, table, starter, thermometer, paper, mnist, noisy-xor or demo.  "
    "[default: compact; for a table, table]",
)
sure_accuracy_option = click.option(
    "--sure-accuracy", type=float, help="Say unsure where needed for the answers to be this accurate, such as 0.99."
)
job_options = together(
    click.option("--clauses-per-class", type=int, help="For each specialist; T is scaled in proportion."),
    seed_option,
    device_option,
    threads_option,
    click.option("--ray", metavar="ADDRESS", help="Run the jobs on this Ray cluster: HOST:PORT, or auto."),
)

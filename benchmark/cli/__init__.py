"""The `rulbench` command: a thin layer over the public functions, which load only when called."""

import sys
from collections import Counter
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

import rulbench
from rulbench.cli import data_commands, report_commands, run_commands
from rulbench.errors import RulbenchError
from rulbench.runtime import configure_gc


class _PlainFlagsMixin:
    """Hides the `<bool>` that Typer prints beside every flag, including its own `--help`."""

    def get_params(self, context: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(context)  # type: ignore[misc]
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        return parameters


class _Command(_PlainFlagsMixin, TyperCommand):
    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        """Refuse a repeated single-valued option, of which Typer would keep only the last value."""
        *_, occurrences = self.make_parser(context).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            is_single_valued = isinstance(option, TyperOption) and not (
                option.multiple or option.is_flag
            )
            if count > 1 and is_single_valued:
                context.fail(f"{option.opts[0]} takes one value, but was given {count} times.")
        return super().parse_args(context, args)


class _Group(_PlainFlagsMixin, TyperGroup):
    pass


app = typer.Typer(
    cls=_Group,
    help="Compare remaining-useful-life methods under one audited protocol.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

for module in (run_commands, data_commands, report_commands):
    for name, command in module.COMMANDS.items():
        app.command(name, cls=_Command)(cast(Any, command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"rulbench {rulbench.__version__}")
        raise typer.Exit


@app.callback()
def _add_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    configure_gc()
    cast(Any, sys.stdout).reconfigure(errors="replace")
    try:
        app(prog_name="rulbench")
    except (RulbenchError, OSError) as error:
        sys.exit(f"error: {error}")

"""A command that takes targets, and with them the flags that their operators define."""

import itertools
from dataclasses import dataclass, field

import click

from upwell.cli.arguments.flags import Flags
from upwell.cli.arguments.targets import Target, load_target, operators_of
from upwell.model import Model, Resource
from upwell.runtime.operator import Operator


@dataclass(slots=True)
class Selection:
    """What the command line chose. The command finds it in `ctx.obj`."""

    arguments: tuple[str, ...]
    """The targets and their own flags, as they were typed."""
    targets: list[Target]
    flags: Flags
    options: list[Model] = field(default_factory=list)

    @property
    def operators(self) -> list[Operator]:
        """Every operator, once."""
        return operators_of(self.targets)

    @property
    def kinds(self) -> list[type[Resource]]:
        """The kinds that the operators define."""
        return [kind for operator in self.operators for kind in operator.kinds]


class OperatorCommand(click.Command):
    """Parses twice: for the `targets` argument, and again once those are loaded and their flags are known."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        probe = click.Context(
            self, ignore_unknown_options=True, resilient_parsing=True, help_option_names=ctx.help_option_names
        )
        super().parse_args(probe, list(args))
        arguments = tuple(probe.params.get("targets") or ())
        # After an unknown flag, there is no telling a target from that flag's value.
        names = tuple(itertools.takewhile(lambda argument: not argument.startswith("-"), arguments))
        if arguments and not names:
            raise click.UsageError(f"No such option {arguments[0]!r}; an operator's own flags follow its target", ctx)
        targets = [load_target(name) for name in names]
        taken = (name for param in super().get_params(ctx) for name in (*param.opts, *param.secondary_opts))
        models = (operator.options_type for operator in operators_of(targets) if operator.options_type)
        selection = ctx.obj = Selection(arguments, targets, Flags(models, taken=taken))

        rest = super().parse_args(ctx, args)
        if late := ctx.params.pop("targets")[len(names) :]:
            raise click.UsageError(f"{late[0]!r} follows an operator's flag; put every target before those", ctx)
        selection.options = selection.flags.take(ctx)
        return rest

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        theirs = ctx.obj.flags.options if isinstance(ctx.obj, Selection) else []
        return [*super().get_params(ctx), *theirs]

"""`upwell demo`."""

import ast
import asyncio
import importlib
import time
from importlib import resources

import click

from upwell._extras import naming_missing_extras
from upwell.cli.arguments.options import verbose_option
from upwell.cli.arguments.real_node import check_images, real_node_options

_DEMOS = "upwell.cli.demos"
_DEFAULT = "shop"
_EXTRAS = {"shop": "local", "everything": "all"}  # Each other demo is named after its operator's extra.


def _summaries() -> dict[str, str]:
    """Read the demos' docstrings without importing them: one may need an extra that is not installed."""
    files = (file for file in resources.files(_DEMOS).iterdir() if file.name.endswith(".py") and file.name[0] != "_")
    texts = {file.name.removesuffix(".py"): ast.get_docstring(ast.parse(file.read_bytes())) or "" for file in files}
    return {name: texts[name].partition("\n")[0] for name in sorted(texts, key=lambda name: (name != _DEFAULT, name))}


class _DemoCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Demos"):
            formatter.write_dl(list(_summaries().items()))


@click.command("demo", cls=_DemoCommand)
@click.argument("name", type=click.Choice(list(_summaries())), default=_DEFAULT, metavar="[NAME]")
@real_node_options
@verbose_option
def command(name: str, real_node: bool, images: tuple[str, ...], verbose: bool) -> None:
    """Break something for real, show the failure rise, mend it, and show it clear.

    It runs on a throwaway control plane and never touches your own cluster. It exits 0 only if all that happened.
    """
    check_images(images, real_node=real_node)
    with naming_missing_extras(_EXTRAS.get(name, f"local,{name}")):
        from upwell.cli.stage import open_stage  # Not at the top: `--help` needs no extra.

        demo = importlib.import_module(f"{_DEMOS}.{name}")
    play = getattr(demo, "play_on_a_real_node" if real_node else "play", None)
    if play is None:
        raise click.UsageError(f"the {name} demo runs no container: drop --real-node, or run `upwell demo --real-node`")

    brings_nodes = getattr(demo, "BRINGS_ITS_NODES", False)
    if images and brings_nodes:
        raise click.UsageError(f"the {name} demo makes nodes of its own: drop --load-image")

    async def run() -> None:
        async with open_stage(verbose=verbose, real_node=real_node and not brings_nodes) as stage:
            for image in images:
                await stage.plane.load_image(image)
            await play(stage)

    began = time.monotonic()
    try:
        asyncio.run(run())
    except AssertionError as error:
        click.echo(f"\nThe demo did not go as it should: {error}", err=True)
        raise click.exceptions.Exit(1) from None
    click.echo(
        f"\nThe failure rose and cleared. That took {time.monotonic() - began:.0f} s, and nothing is left running."
    )

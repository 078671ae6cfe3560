"""The flags of `upwell dev` and `upwell demo` that ask for a real node."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

_Command = TypeVar("_Command", bound=Callable[..., None])


def real_node_options(command: _Command) -> _Command:
    """Add `--real-node` and `--load-image`, as the arguments `real_node` and `images`."""
    real_node = click.option("--real-node", is_flag=True, help="Run containers, on a real kubelet with no route out.")
    images = click.option(
        "--load-image",
        "images",
        metavar="REF_OR_ARCHIVE",
        multiple=True,
        help="Give the real node an image. May be repeated.",
    )
    return real_node(images(command))


def check_images(images: Sequence[str], *, real_node: bool) -> None:
    """Refuse images where nothing could run them."""
    if images and not real_node:
        raise click.UsageError("--load-image needs --real-node: a simulated node runs no image")

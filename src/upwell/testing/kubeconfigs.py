"""Variations on a control plane's kubeconfig."""

import os
import tempfile
from pathlib import Path

import yaml


def derive_kubeconfig(
    source: Path, folder: Path, *, namespace: str | None = None, server: str | None = None, token: str | None = None
) -> Path:
    """Write into `folder` a copy of `source` with what is given replaced, and return its path."""
    config = yaml.safe_load(source.read_text())
    if namespace:
        config["contexts"][0]["context"]["namespace"] = namespace
    if server:
        config["clusters"][0]["cluster"]["server"] = server
    if token:
        config["users"][0]["user"] = {"token": token}
    descriptor, path = tempfile.mkstemp(suffix=".kubeconfig", dir=folder)
    with os.fdopen(descriptor, "w") as file:
        yaml.safe_dump(config, file)
    return Path(path)

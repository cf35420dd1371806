"""Marks, settings and a way to run commands, which several tests share."""

import os
import subprocess

import pytest

from devkit.inputs import SHARED, command

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public EHT files and sample images are not here")
OWN_MOUNTS = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
CAN_MOUNT = subprocess.run(" ".join([*OWN_MOUNTS, "true"]), shell=True, capture_output=True).returncode == 0
needs_mounts = pytest.mark.skipif(not CAN_MOUNT, reason="a full or read-only disk needs a mount namespace")
TINY_MLP = {"epochs": 4, "width": 16, "depth": 2}
TINY_PAPER = {"epochs": 2, "autoencoder_epochs": 1, "resolution": 0.1}


def cli(*arguments, env=None, mount=None, then=":", **options):
    """`mount` holds the arguments of a mount that only the command sees, and `then` a shell line to run after it."""
    environment, words = os.environ | (env or {}), command(*arguments)
    if mount:
        words = [*OWN_MOUNTS, "sh", "-c", f'mount {mount} && "$@"; status=$?; {then}; exit $status', "-", *words]
    return subprocess.run(words, capture_output=True, text=True, env=environment, timeout=900, **options)

"""Installs nodesonde as a user would, away from the checkout.

command = install(built_wheel(folder), folder)  # or git_url(folder)
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.lab.tools import REPOSITORY

UV = Path(sys.executable).with_name("uv")


def built_wheel(folder):
    """Of the working tree."""
    _uv("build", "--wheel", f"--out-dir={folder}/dist", REPOSITORY, cwd=folder)
    (wheel,) = (Path(folder) / "dist").glob("*.whl")
    return str(wheel)


def git_url(folder):
    """Of the last commit, in a repository of its own: uv cannot fetch from a shallow checkout, as CI makes them."""
    copy = Path(folder) / "repository"
    copy.mkdir()
    files = subprocess.run(["git", "archive", "HEAD"], cwd=REPOSITORY, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-x"], input=files, cwd=copy, check=True)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
    for step in (["init"], ["add", "."], ["commit", "--message=Copy"]):
        subprocess.run([*git, *step], cwd=copy, check=True, capture_output=True)
    return f"git+{copy.as_uri()}"


def install(requirement, folder):
    """Returns the path of the command, in a fresh environment with only what the package itself asks for."""
    environment = Path(folder) / "venv"
    _uv("venv", f"--python={sys.executable}", environment, cwd=folder)
    pins = f"--constraints={REPOSITORY}/requirements.lock"
    _uv("pip", "install", f"--python={environment}/bin/python", pins, requirement, cwd=folder)
    return environment / "bin" / "nodesonde"


def _uv(*arguments, cwd):
    # Like pip, trust the machine's certificate authorities.
    variables = {"UV_SYSTEM_CERTS": "true", **os.environ}
    done = subprocess.run([UV, *arguments], cwd=cwd, env=variables, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise RuntimeError(f"uv {arguments[0]} failed: {done.stderr}")

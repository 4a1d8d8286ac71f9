"""Runs Helm on the chart."""

import json
import subprocess

import yaml

from tests.lab.tools import REPOSITORY, tool

CHART = REPOSITORY / "deploy/helm/nodesonde"


class HelmError(Exception):
    pass


def helm(*arguments, values=None):
    command = [tool("helm"), *arguments, *([] if values is None else ["--values=-"])]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def render(values, *flags, namespace="watch"):
    """The objects, by "KIND/NAME", or by "KIND/NAMESPACE/NAME" when they are in another namespace."""
    objects = {}
    text = helm("template", "release", CHART, f"--namespace={namespace}", *flags, values=values)
    for item in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        home = item["metadata"].get("namespace", namespace)
        key = "/".join([item["kind"], *([] if home == namespace else [home]), item["metadata"]["name"]])
        assert key not in objects
        objects[key] = item
    return objects

"""The plain manifests: the chart with its default values, in an order that `kubectl apply` can follow."""

import re
import subprocess
import sys
from pathlib import Path

from tools.chart_schema import CHART, REPOSITORY

_START = """\
# Made from the chart by `python -m tools.generate`. docs/install.md says how to set the image.
apiVersion: v1
kind: Namespace
metadata:
  name: nodesonde
  labels:
    app.kubernetes.io/name: nodesonde
    pod-security.kubernetes.io/enforce: restricted
"""


def _output(*command: str) -> str:
    return subprocess.run(command, cwd=REPOSITORY, check=True, stdout=subprocess.PIPE, text=True).stdout


def files() -> dict[Path, str]:
    helm = _output(sys.executable, "-m", "tests.lab.tools", "helm").strip()
    rendered = _output(helm, "template", "nodesonde", str(CHART), "--namespace=nodesonde", "--kube-version=1.30.0")
    objects = [re.sub("# Source: .*\n", "", text).strip() for text in rendered.split("---\n") if text.strip()]
    # Helm puts the policies last. Here they can come before the right that they limit.
    objects.sort(key=lambda text: "\nkind: ValidatingAdmissionPolicy" not in text)
    return {Path("deploy/manifests/nodesonde.yaml"): _START + "".join(f"---\n{text}\n" for text in objects)}

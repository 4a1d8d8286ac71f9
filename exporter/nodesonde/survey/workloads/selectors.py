"""Label selectors and node selector terms, as Kubernetes reads them."""

from collections.abc import Mapping, Sequence

from nodesonde.cluster.client import Json
from nodesonde.model.nodes import Node


def expressions(selector: Json) -> list[Json]:
    exact = [
        {"key": key, "operator": "In", "values": [value]} for key, value in selector.get("matchLabels", {}).items()
    ]
    return [*exact, *selector.get("matchExpressions", ())]


def as_query(selector: Json) -> str:
    forms = {"In": "{0} in ({1})", "NotIn": "{0} notin ({1})", "Exists": "{0}", "DoesNotExist": "!{0}"}
    return ",".join(
        forms[entry["operator"]].format(entry["key"], ",".join(entry.get("values", ())))
        for entry in expressions(selector)
    )


def selects(selector: Json | None, labels: Mapping[str, str]) -> bool:
    """No selector selects nothing, and an empty one everything."""
    return selector is not None and all(_holds(entry, labels) for entry in expressions(selector))


def admits(terms: Sequence[Json], node: Node) -> bool:
    """One term is enough. An empty term admits no node."""
    return any(
        all(_holds(entry, node.labels) for entry in term.get("matchExpressions", ()))
        and all(_holds(entry, {"metadata.name": node.name}) for entry in term.get("matchFields", ()))
        for term in terms
        if term.get("matchExpressions") or term.get("matchFields")
    )


def _holds(expression: Json, labels: Mapping[str, str]) -> bool:
    value, values, operator = labels.get(expression["key"]), expression.get("values", ()), str(expression["operator"])
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        difference = int(value or "") - int(values[0])
    except (ValueError, IndexError):
        return False
    return difference > 0 if operator == "Gt" else difference < 0

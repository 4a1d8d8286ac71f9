"""The pieces that the dashboards' queries are made of."""

MOST = 25
"""Rows and columns of a matrix, and rows of a table. More than that cannot be read at a glance."""

NODE = 'source_node="$node"'
POD_PATH = 'path="pod"'
DRY_RUN = 'mode="dry_run"'


def select(metric: str, *matchers: str) -> str:
    """Where no series has a `cluster` label the variable is empty, and that matches them all."""
    name = metric if ":" in metric or metric.startswith("process_") else f"nodesonde_{metric}"
    return name + "{" + ", ".join(('cluster="$cluster"', *matchers)) + "}"


def total(by: str, expr: str) -> str:
    return f"sum by ({by}) ({expr})" if by else f"sum({expr})"


def rate(by: str, metric: str, *matchers: str, window: str = "$__rate_interval") -> str:
    return total(by, f"rate({select(metric, *matchers)}[{window}])")


def share(part: str, whole: str) -> str:
    """Absent, not NaN or 0, where nothing was tried."""
    return f"{part} / ({whole} > 0)"


def dns_failing(by: str, *matchers: str) -> str:
    return share(rate(by, "dns_failures_total", *matchers), rate(by, "dns_queries_total", *matchers))


def paths_failing(by: str, *matchers: str) -> str:
    return share(rate(by, "mesh_failures_total", *matchers), rate(by, "mesh_probes_total", *matchers))


def mean(by: str, histogram: str, *matchers: str, window: str = "$__rate_interval") -> str:
    seconds, count = (rate(by, f"{histogram}_{part}", *matchers, window=window) for part in ("sum", "count"))
    return share(seconds, count)


def recorded_share(by: str, part: str, whole: str, *matchers: str) -> str:
    return share(total(by, select(part, *matchers)), total(by, select(whole, *matchers)))


def worst(expr: str, most: int = MOST) -> str:
    return f"topk({most}, {expr})"


def worst_cells(cells: str, row: str, column: str, column_scores: str) -> str:
    """The worst columns, then the worst of the rows that have a cell in one: a large cluster's matrix is sparse."""
    kept = f"({cells})\nand on ({column}) {worst(column_scores)}"
    return f"{kept}\nand on ({row}) {worst(total(row, kept))}"


def named(label: str, text: str, expr: str) -> str:
    """Gives the label a value where it has none."""
    return f'label_replace({expr}, "{label}", "{text}", "{label}", "")'

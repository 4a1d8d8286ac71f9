import json
from dataclasses import replace
from pathlib import Path

from nodesonde.report.json import render
from tests import reports


def test_the_document_is_the_golden_one():
    assert render(reports.incident()) == Path(__file__).with_name("golden.json").read_text()


def test_runbooks_are_linked_where_they_are_published():
    findings = json.loads(render(reports.incident(), "https://example.com/books/"))["findings"]
    assert findings[0]["runbook"] == "https://example.com/books/dns_server_unreachable.md"


def test_a_finding_with_no_known_start_dates_from_the_report_and_not_from_1970():
    document = json.loads(render(replace(reports.healthy(), findings=(reports.NOTE,))))
    assert document["findings"][0]["since"] == "2027-01-05T10:00:00Z"


def test_text_from_the_cluster_is_kept_exactly_and_is_harmless_to_print():
    quoted = "\x1b[2J\x7f\x9b\u202e\ud800"
    output = render(reports.quoting(quoted))
    assert json.loads(output)["findings"][0]["summary"] == quoted
    assert output.replace("\n", "").isprintable()

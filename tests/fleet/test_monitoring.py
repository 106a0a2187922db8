"""The alerts, the dashboard and the autoscaler's queries, against promtool and a Prometheus that scrapes a server."""

import json
import re
from pathlib import Path

import pytest
import yaml

from chats import CHAT, chat, words
from processes import PROMETHEUS, PROMTOOL, ROOT, Daemon, free_port, output_of, run
from prometheus_text import parse_metrics

FOLDER = ROOT / "docker/monitoring"
CASES = Path(__file__).with_name("alert_cases.yml")
ALERTS = [rule for group in yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
ADAPTER_RULES = yaml.safe_load((ROOT / "docker/kubernetes/prometheus-adapter.yaml").read_text())["rules"]["custom"]

# A metric's name and its labels, which every query here gives.
SELECTOR = re.compile(r"([\w:]+)\{[^}]*\}")


def filled_in(query: str) -> str:
    """Replace what Grafana and prometheus-adapter would."""
    values = {"$__rate_interval": "1m", "$instance": ".*", "<<.GroupBy>>": "pod", "<<.LabelMatchers>>": 'pod="a"'}
    for placeholder, value in values.items():
        query = query.replace(placeholder, value)
    return query


QUERIES = [
    *(filled_in(target["expr"]) for panel in PANELS for target in panel["targets"]),
    *(filled_in(rule[field]) for rule in ADAPTER_RULES for field in ("seriesQuery", "metricsQuery")),
]


def test_the_configuration_and_its_rules_are_valid():
    assert f"{len(ALERTS)} rules found" in output_of(PROMTOOL, "check", "rules", FOLDER / "alerts.yml")
    output_of(PROMTOOL, "check", "config", FOLDER / "prometheus.yml")


def test_every_alert_fires_when_it_should():
    output_of(PROMTOOL, "test", "rules", CASES)
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == {rule["alert"] for rule in ALERTS}


def test_every_alert_is_documented():
    documented = re.findall(r"^\| `(Vkserve\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert documented == [rule["alert"] for rule in ALERTS]


def test_every_query_parses(tmp_path):
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(QUERIES)]
    (tmp_path / "queries.yml").write_text(yaml.safe_dump({"groups": [{"name": "queries", "rules": rules}]}))
    assert f"{len(QUERIES)} rules found" in output_of(PROMTOOL, "check", "rules", tmp_path / "queries.yml")


def test_promtool_objects_only_to_llama_servers_style_of_names(fleet):
    replica = fleet.replica()
    replica.http.post(CHAT, json=chat("Hello", 4)).raise_for_status()
    text = replica.http.get("/metrics").text
    remarks = run(PROMTOOL, "check", "metrics", input=text).stderr.splitlines()
    assert [remark for remark in remarks if not remark.endswith("metric names should not contain ':'")] == [
        'llamacpp:n_tokens_max counter metrics should have "_total" suffix'
    ]


def test_every_metric_that_is_named_comes_from_the_server(fleet):
    served = {series.name for series in parse_metrics(fleet.replica().http.get("/metrics").text)}
    for query in [*QUERIES, *(rule["expr"] for rule in ALERTS)]:
        named = set(SELECTOR.findall(query))
        assert named and named <= served | {"up"}, query


@pytest.fixture
def scraped(fleet, tmp_path) -> tuple[Daemon, Daemon]:
    """A replica, and Prometheus on the shipped configuration, with that target and a shorter interval."""
    replica = fleet.replica()
    config = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "500ms"
    config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
    target = {"targets": [replica.address], "labels": {"namespace": "default", "pod": "a"}}
    config["scrape_configs"][0]["static_configs"] = [target]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
    prometheus = fleet.own(Daemon([PROMETHEUS, *flags, f"--web.listen-address={address}"], address, next(fleet.logs)))
    prometheus.wait_for(lambda: prometheus.http.get("/-/ready").is_success, "Prometheus to start")
    return replica, prometheus


def test_every_query_gives_numbers_under_load(scraped):
    """This finds what parsing cannot, such as a wrong label, or a division whose two sides never match."""
    replica, prometheus = scraped

    def gives_numbers(query: str) -> bool:
        replica.http.post(CHAT, json=chat(words(100, "prompt"), 4)).raise_for_status()
        result = prometheus.http.get("/api/v1/query", params={"query": query}).raise_for_status().json()
        values = [series["value"][1] for series in result["data"]["result"]]
        return bool(values) and "NaN" not in values

    # An alert's own result is empty on a healthy server. Its selectors are not, even before the first error.
    selectors = [match[0] for rule in ALERTS for match in SELECTOR.finditer(rule["expr"])]
    for query in QUERIES + selectors:
        prometheus.wait_for(lambda query=query: gives_numbers(query), query)

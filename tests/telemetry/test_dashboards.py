"""The dashboard, the alert rules and the autoscaler name only metrics that exist."""

import json
import re
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def names_in(text):
    return {name.removesuffix("_bucket") for name in re.findall(r"\bgateway_[a-z_]+", text)}


def test_every_metric_that_is_named_is_served(serve):
    served = set(re.findall(r"# TYPE (gateway_\w+)", serve().get("/metrics").text))
    dashboard = json.loads((ROOT / "deploy/grafana-dashboard.json").read_text())
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [rule["expr"] for rule in group["rules"]]
    queries.append((ROOT / "deploy/kubernetes.yaml").read_text())

    assert [query for query in queries if not names_in(query) & served] == []
    assert names_in(" ".join(queries)) - served == set()

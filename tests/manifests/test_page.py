from pathlib import Path

from prometheus_client.metrics import MetricWrapperBase

from upwell.runtime.telemetry import metrics

PAGE = Path(__file__).parents[2] / "docs" / "deploying.md"


def test_the_page_on_deploying_lists_every_metric():
    families = [each.describe()[0] for each in vars(metrics).values() if isinstance(each, MetricWrapperBase)]
    names = [family.name + ("_total" if family.type == "counter" else "") for family in families]
    assert names
    assert [name for name in names if f"`{name}`" not in PAGE.read_text()] == []

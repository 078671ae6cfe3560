"""The operator of docs/from-controller-runtime.md does what the page says."""

from tests.docs.python_samples import execute
from tests.docs.samples import blocks

(GREETER,) = blocks("python", page="docs/from-controller-runtime.md")


def config_map(name, **more):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}} | more


async def test_what_the_handler_has_read_wakes_it(cluster):
    await cluster.run(execute(GREETER)["operator"])
    greeter = {"apiVersion": "example.com/v1", "kind": "Greeter", "metadata": {"name": "g"}, "spec": {"source": "s"}}
    await cluster.until(await cluster.apply(greeter), reason="NoSource")
    for text in ("hi", "hello"):
        await cluster.apply(config_map("s", data={"text": text}))
        await cluster.until(greeter, lambda live, text=text: live["status"]["length"] == len(text), ready=True)
    assert (await cluster.get(config_map("g-page")))["data"] == {"page": "<p>hello</p>"}

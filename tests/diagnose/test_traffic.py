"""From an Ingress, a route, a webhook or an aggregated API, through a Service, to its pods."""

import pytest

from tests.diagnose.objects import causes, clock, condition, judge, make, pod, rollout, workload

GATEWAY_API = "gateway.networking.k8s.io/v1"
HTTP = {"name": "http", "containerPort": 8080}
LABELS = {"labels": {"app": "web"}}
TEMPLATE = {"template": {"metadata": LABELS}}


def service(*ports, name="web", selector=None, **options):
    spec = {"selector": selector or {"app": "web"}, "ports": [*ports] or [{"port": 80}]}
    return make("v1/Service", name, spec=spec, **options)


def server(**container):
    return pod("web-0", "ready", metadata=LABELS, spec={"containers": [{"name": "app", **container}]})


def ingress(name="web", port=80):
    path = {"backend": {"service": {"name": name, "port": {"number": port}}}}
    status = {"loadBalancer": {"ingress": [{"ip": "127.77.0.9"}]}}
    return make("networking.k8s.io/v1/Ingress", "shop", spec={"rules": [{"http": {"paths": [path]}}]}, status=status)


def route(name="web", port=80, *, gateways=("edge",), **backend):
    spec = {"parentRefs": [{"name": each} for each in gateways]}
    spec["rules"] = [{"backendRefs": [{"name": name, "port": port, **backend}]}]
    accepted = {"parentRef": {"name": "edge"}, "conditions": [condition("Accepted", True)]}
    return make(f"{GATEWAY_API}/HTTPRoute", "shop", spec=spec, status={"parents": [accepted]})


@pytest.mark.parametrize("router", [ingress, route])
@pytest.mark.parametrize(
    ("backend", "state", "expected"),
    [
        ({}, "ready", []),
        ({}, "crashing", ["Pod/web-1-0 CrashLoopBackOff"]),
        ({"name": "wbe"}, "ready", ["Service/wbe NotFound"]),
    ],
)
async def test_a_router_is_as_healthy_as_its_backend(router, backend, state, expected):
    found = await judge(router(**backend), service(), *rollout(state))

    assert (found.verdict, causes(found)) == ("failing" if expected else "ready", expected)


async def test_a_router_that_sends_to_a_port_which_the_service_lacks_is_failing():
    (cause,) = (await judge(ingress(port=81), service(), *rollout("ready"))).root_causes

    assert (cause.reason, cause.message) == ("PortNotFound", "it sends to Service/web, which has no port 81, but 80")


async def test_a_backend_with_no_weight_or_outside_the_dump_is_no_fault():
    assert (await judge(route(weight=0), service(), *rollout("crashing"))).verdict == "ready"
    assert (await judge(ingress())).verdict == "ready"


async def test_a_route_that_names_an_unknown_gateway_is_failing():
    edge = make(f"{GATEWAY_API}/Gateway", "edge", status={"conditions": [condition("Programmed", True)]})

    found = await judge(route(gateways=["edge", "egde"]), edge, service(), *rollout("ready"))

    assert causes(found) == ["Gateway/egde NotFound"]


@pytest.mark.parametrize(
    ("port", "container", "verdict", "reasons"),
    [
        ({"targetPort": "http"}, {"ports": [HTTP]}, "ready", []),
        ({"targetPort": "web"}, {"ports": [HTTP]}, "failing", ["PortNotOffered"]),
        ({"targetPort": "http", "protocol": "UDP"}, {"ports": [HTTP]}, "failing", ["PortNotOffered"]),
        ({"targetPort": 8080, "protocol": "UDP"}, {"ports": [HTTP]}, "ready", ["PortNotDeclared"]),
        ({"targetPort": 8081}, {"ports": [HTTP]}, "ready", ["PortNotDeclared"]),
        ({"targetPort": 8081}, {"ports": [HTTP], "args": ["--metrics=:8081"]}, "ready", []),
        ({"targetPort": 8081}, {}, "ready", []),
    ],
)
async def test_a_port_that_no_pod_has_fails_by_name_and_warns_by_number(port, container, verdict, reasons):
    found = await judge(service({"port": 80, **port}), server(**container))

    assert (found.verdict, [each.reason for each in found.root_causes + found.hidden]) == (verdict, reasons)


async def test_a_workload_that_is_scaled_to_zero_explains_its_service():
    found = await judge(service(), workload("Deployment", "web", wanted=0, spec=TEMPLATE))

    assert (found.verdict, causes(found)) == ("progressing", ["Deployment/web ScaledToZero"])


@pytest.mark.parametrize(
    ("selector", "verdict", "says"),
    [({"app": "wbe"}, "failing", "have app=web"), ({"app": "web", "role": "replica"}, "progressing", "no label role")],
)
async def test_a_selector_that_misses_its_namesake_fails_unless_pods_may_get_the_label_later(selector, verdict, says):
    found = await judge(service(selector=selector), workload("Deployment", "web", ready=1, spec=TEMPLATE), server())

    assert found.verdict == verdict
    assert says in found.root_causes[0].message


async def test_a_refused_create_leads_to_the_pod_of_the_webhook():
    error = 'failed calling webhook "a.example.com": Post "https://web.shop.svc:443/?timeout=10s": no endpoints'
    refused = {
        "namespace": "blog",
        "status": {"conditions": [condition("ReplicaFailure", True, "FailedCreate", error)]},
    }
    blog = workload("Deployment", "blog", **refused)
    others = [workload("ReplicaSet", "blog-1", owner=blog, **refused), service()]

    found = await judge(blog, *others, *rollout("crashing"))

    path = [str(each.object) for each in found.failure.walk()]
    assert path == ["Deployment/blog", "ReplicaSet/blog-1", "Service/web", "Pod/web-1-0"]
    assert causes(await judge(blog, *others, *rollout("ready"))) == ["ReplicaSet/blog-1 FailedCreate"]


@pytest.mark.parametrize(("policy", "verdict"), [("Fail", "failing"), ("Ignore", "ready")])
async def test_a_webhook_with_no_ready_pod_fails_unless_it_fails_open(policy, verdict):
    hook = {"name": "a", "failurePolicy": policy, "clientConfig": {"service": {"namespace": "shop", "name": "web"}}}
    kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration"

    found = await judge(make(kind, "policy", namespace=None, webhooks=[hook]), service(), *rollout("crashing"))

    assert (found.verdict, causes(found.root_causes + found.hidden)) == (verdict, ["Pod/web-1-0 CrashLoopBackOff"])


async def test_a_namespace_that_waits_for_an_api_leads_to_the_pod_that_should_serve_it():
    error = "unable to retrieve the complete list of server APIs: stats.example.com/v1: stale GroupVersion discovery"
    status = {"conditions": [condition("NamespaceDeletionDiscoveryFailure", True, "DiscoveryFailed", error)]}
    leaving = {"deletionTimestamp": "2026-01-05T09:59:00Z"}
    old = make("v1/Namespace", "old", namespace=None, metadata=leaving, status=status)

    def api(group, name):
        spec = {"group": group, "service": {"namespace": "shop", "name": name}}
        down = {"conditions": [condition("Available", False, "MissingEndpoints")]}
        return make("apiregistration.k8s.io/v1/APIService", f"v1.{group}", namespace=None, spec=spec, status=down)

    apis = api("stats.example.com", "web"), api("example.com", "other")

    assert causes(await judge(old, *apis, service(), *rollout("pulling"), clock())) == ["Pod/web-1-0 ImagePullBackOff"]

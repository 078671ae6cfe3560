"""Operators as an author might write them, which between them use every call of `Context`, and their examples."""

import asyncio
import base64
import logging
import secrets
from dataclasses import dataclass

from tests.runtime.widgets import CONFIG_MAP, SECRET, config_map, secret
from upwell import Failure, Metadata, Model, Operator, Resource, Stalled, Status, Waiting
from upwell.examples import shop

GROUP = "explore.test.upwell.dev"
SERVER = "vendor.test.upwell.dev/v1/Server"
JOB = "batch/v1/Job"
POLICY = "networking.k8s.io/v1/NetworkPolicy"

log = logging.getLogger("sdk")


def server_crd():
    """Someone else's kind, whose controller does not run."""
    free = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status = free | {"properties": {"conditions": {"type": "array", "items": free}}}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": free, "status": status}}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
    names = {"kind": "Server", "plural": "servers"}
    spec = {"group": "vendor.test.upwell.dev", "scope": "Namespaced", "names": names, "versions": [version]}
    return manifest("apiextensions.k8s.io/v1/CustomResourceDefinition", f"servers.{spec['group']}", spec=spec)


def manifest(kind, name, namespace=None, **content):
    api_version, _, kind = kind.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def password_in(live):
    return base64.b64decode((live or {}).get("data", {}).get("password", "")).decode()


# A database: children of built-in kinds and of another's, one that outlives it, and one in another namespace.


class DatabaseSpec(Model):
    size: int = 1
    users: list[str] = []


class DatabaseStatus(Status):
    served_generation: int = 0


class Database(Resource, group=GROUP, version="v1"):
    spec: DatabaseSpec
    status: DatabaseStatus = DatabaseStatus()


databases = Operator("databases")


@databases.reconcile(Database, owns=[SERVER, SECRET, CONFIG_MAP, POLICY])
async def reconcile_database(db, ctx):
    name = db.metadata.name
    with ctx.step("Server"):
        server = await ctx.apply(manifest(SERVER, name, spec={"size": db.spec.size}))
        closed = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}
        await ctx.apply(manifest(POLICY, name, spec=closed))
        await ctx.require(server)
    db.status.served_generation = server.get("status", {}).get("observedGeneration", 0)
    with ctx.step("Access"):
        key = password_in(await ctx.get(SECRET, f"{name}-backup")) or secrets.token_urlsafe()
        await ctx.apply(secret(f"{name}-backup", password=key), owned=False, adopt=True)
        await ctx.gather(*(ctx.apply(config_map(f"{name}-{user}", role=user)) for user in db.spec.users))
        await ctx.apply(manifest(CONFIG_MAP, f"{db.metadata.namespace}-{name}", "default", data={"panel": name}))
    await ctx.prune()


@databases.finalize(Database)
async def finalize_database(db, ctx):
    await ctx.prune()


def database(name="db", **spec):
    return Database(metadata=Metadata(name=name), spec=DatabaseSpec(**spec))


# Peers: objects that list and require each other, and make children of their own kind.


class Helper(Model):
    name: str
    port: int


class PeerSpec(Model):
    needs: list[str] = []
    helpers: list[Helper] = []
    port: int = 80

    def __post_init__(self):
        if self.port == 22:
            raise ValueError("port 22 is not offered")


class PeerStatus(Status):
    peers: list[str] = []


class Peer(Resource, group=GROUP, version="v1"):
    spec: PeerSpec
    status: PeerStatus = PeerStatus()


peers = Operator("peers")


@peers.reconcile(Peer, owns=[Peer, SERVER])
async def reconcile_peer(own, ctx):
    name = own.metadata.name
    server = await ctx.apply(manifest(SERVER, name, spec={"port": own.spec.port}), judge=False)
    for helper in own.spec.helpers:
        await ctx.apply(manifest(f"{GROUP}/v1/Peer", f"{name}-{helper.name}", spec={"port": helper.port}))
    own.status.peers = [each["metadata"]["name"] for each in await ctx.list(SERVER)]
    if own.spec.needs:
        await ctx.list(Peer)
        await ctx.require([peer(other) for other in own.spec.needs], waiting="PeerStarting")
    state = await ctx.inspect(server)
    if state.failure:
        raise Failure.from_causes("ServerFailed", [state.failure])
    with ctx.deadline(3600, since=own.metadata.creation_timestamp):
        if state.verdict != "ready":
            raise Waiting("ServerStarting", state.message)
    await ctx.prune()


def peer(name, **spec):
    return Peer(metadata=Metadata(name=name), spec=PeerSpec(**spec))


def peer_manifest(name, **spec):
    return manifest(f"{GROUP}/v1/Peer", name, spec=spec)


# A bucket: something outside the cluster, made with a blocking SDK and credentials from a Secret.


class BucketSpec(Model):
    regions: list[str] = []


class BucketStatus(Status):
    id: str | None = None


class Bucket(Resource, group=GROUP, version="v1"):
    spec: BucketSpec
    status: BucketStatus = BucketStatus()


class CloudOptions(Model):
    regions: list[str] = ["north", "south"]


@dataclass
class Session:
    token: str = ""


buckets = Operator("buckets", options=CloudOptions)


@buckets.service
async def cloud(host):
    yield set()


@buckets.reconcile(Bucket, reads=[SECRET, CONFIG_MAP], uses={CONFIG_MAP: ["create", "delete"]})
async def reconcile_bucket(bucket, ctx):
    ctx.wake_after(600)
    login, account = await ctx.get(SECRET, "login"), await ctx.get(CONFIG_MAP, "account")
    if not (login and account):
        raise Waiting("NoAccount", "the Secret login or the ConfigMap account is missing")
    session = ctx.memory(Session)
    session.token = session.token or secrets.token_hex(12)
    ctx.redact(session.token)
    await asyncio.get_running_loop().run_in_executor(None, log.warning, "signing in with %s", password_in(login))
    if (subscription := account["data"]["subscription"]).startswith("0"):
        raise Stalled("NoSuchSubscription", f"subscription {subscription} does not exist")
    if bucket.status.id is None:
        bucket.status.id = bucket.metadata.uid
        await ctx.save()
        await ctx.event("Created", f"created with the session {session.token}")

    async def replicate(region):
        if region not in ctx.options(CloudOptions).regions:
            raise Failure(f"No{region.title()}", f"{region} refuses the password {password_in(login)}")
        await ctx.run_blocking(ctx.service(cloud).add, (bucket.status.id, region))

    await ctx.gather(*map(replicate, bucket.spec.regions))
    ctx.note(bucket.spec)
    if not await ctx.get(CONFIG_MAP, f"{bucket.metadata.name}-receipt"):
        await ctx.api.create(config_map(f"{bucket.metadata.name}-receipt"))


@buckets.finalize(Bucket)
async def finalize_bucket(bucket, ctx):
    await ctx.api.delete(config_map(f"{bucket.metadata.name}-receipt"))


@buckets.project(Bucket)
def project_bucket(bucket, outcome):
    bucket.status.set_condition("Replicated", outcome.noted(BucketSpec) is not None, outcome.reason, outcome.message)


def bucket(name, *regions):
    return Bucket(metadata=Metadata(name=name), spec=BucketSpec(regions=list(regions)))


def account(digit):
    return config_map("account", subscription=f"{digit}1111111-1111-4111-8111-11111111111{digit}")


# Someone else's kind as the parent, whose children are taken over if they exist.

tokens = Operator("tokens")


@tokens.reconcile("v1/ServiceAccount", owns=[SECRET])
async def reconcile_token(owner, ctx):
    for purpose in owner["metadata"].get("labels", {}):
        name = f"{owner['metadata']['name']}-{purpose}"
        await ctx.apply(
            secret(name, password=password_in(await ctx.get(SECRET, name)) or secrets.token_urlsafe()), adopt=True
        )
    await ctx.prune()


def service_account(*purposes):
    return manifest("v1/ServiceAccount", "app") | {
        "metadata": {"name": "app", "labels": dict.fromkeys(purposes, "yes")}
    }


# A site: a Job, a child that is recreated, a field that is left to others, and a key in a shared ConfigMap.


class SiteSpec(Model):
    release: str = "1"
    listed: bool = True


class Site(Resource, group=GROUP, version="v1"):
    spec: SiteSpec


sites = Operator("sites")


@sites.reconcile(Site, owns=[SERVER, SECRET, JOB], reads=[CONFIG_MAP], uses={CONFIG_MAP: ["patch"]})
async def reconcile_site(site, ctx):
    name, release = site.metadata.name, site.spec.release
    await ctx.apply(secret(name, release=release) | {"immutable": True}, recreate=True)
    await ctx.apply(manifest(SERVER, name, spec={"release": release, "replicas": 1}), leave=["spec.replicas"])
    if site.spec.listed:
        await ctx.contribute(config_map("hosts", **{name: release}))
        pod = {"restartPolicy": "Never", "containers": [{"name": "announce", "image": f"announce:{release}"}]}
        await ctx.run_job(manifest(JOB, name, spec={"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}))
    await ctx.prune(wait=False)


def site(name, **spec):
    return Site(metadata=Metadata(name=name), spec=SiteSpec(**spec))


# Probes: selected by a label and a predicate, each with a daemon, and reading others by a field.


class ProbeSpec(Model):
    zone: str = "north"
    paused: bool = False


class ProbeStatus(Status):
    neighbours: int = 0


class Probe(Resource, group=GROUP, version="v1"):
    spec: ProbeSpec
    status: ProbeStatus = ProbeStatus()


probes = Operator("probes")


@probes.reconcile(Probe, labels={"team": "ops"}, when=lambda probe: not probe.spec.paused, owns=[CONFIG_MAP])
async def reconcile_probe(probe, ctx):
    await ctx.apply(config_map(probe.metadata.name, zone=probe.spec.zone))
    probe.status.neighbours = len(await ctx.list(CONFIG_MAP, where={"data.zone": probe.spec.zone}))


@probes.finalize(Probe)
async def finalize_probe(probe, ctx):
    await ctx.prune()


@probes.daemon(Probe)
async def listen(probe, ctx):
    if probe.spec.zone == "nowhere":
        raise Stalled("NoSuchZone", "there is no such zone")
    await asyncio.Event().wait()


def probe(name, team="ops", **spec):
    return Probe(metadata=Metadata(name=name, labels={"team": team}), spec=ProbeSpec(**spec))


def corner_shop(**images):
    components = {name: shop.ComponentSpec(image=image) for name, image in images.items()}
    return shop.Shop(metadata=Metadata(name="corner"), spec=shop.ShopSpec(components=components))


SEARCHES = {
    "databases": (databases, [database(users=["ann"]), database(size=2, users=["ann", "bob"]), database(size=2)]),
    "peers": (
        peers,
        [
            peer_manifest("a", needs=["b"]),
            peer_manifest("a", helpers=[{"name": "x", "port": 1}]),
            peer_manifest("a", helpers=[{"name": "x", "port": 1}, {"name": "x", "port": 2}]),
            peer_manifest("b"),
            peer_manifest("b", needs=["a"]),
            peer_manifest("b", port=22),
        ],
    ),
    "buckets": (
        buckets,
        [
            bucket("photos", "north"),
            bucket("photos", "north", "east", "west"),
            secret("login", password="correct-horse-battery"),
            secret("login", password="tr0ub4dor-and-three"),
            account("1"),
            account("0"),
            config_map("account", subscription="02222222-2222-4222-8222-222222222222"),
        ],
    ),
    "tokens": (tokens, [service_account("push"), service_account("push", "pull")]),
    "sites": (
        sites,
        [config_map("hosts", own="1"), site("a"), site("a", release="2"), site("a", listed=False), site("b")],
    ),
    "probes": (
        probes,
        [probe("a"), probe("a", team="dev"), probe("a", paused=True), probe("a", zone="nowhere"), probe("b")],
    ),
    "shop": (shop.operator, [corner_shop(web="web:1"), corner_shop(web="web:2", cart="cart:1")]),
}

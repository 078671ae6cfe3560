"""examples/postgres against a real PostgreSQL, always under the RBAC that is generated for it."""

import base64
import sys
from pathlib import Path

import psycopg
import pytest

from upwell import ApiError, Metadata, load_documents, rbac_rules

EXAMPLE = Path(__file__).parents[2] / "examples" / "postgres"
sys.path.append(str(EXAMPLE))

from databases import Database, DatabaseSpec, operator  # noqa: E402


def secret(name, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def database(name, *, called="shop", **spec):
    return Database(metadata=Metadata(name=called), spec=DatabaseSpec(name=name, server_secret="server", **spec))


async def start(cluster, postgres):
    await cluster.apply(secret("server", **postgres.login))
    account = await cluster.account(rbac_rules(operator))
    return await cluster.run(operator, kubeconfig=account.kubeconfig)


async def login_of(cluster, name="shop"):
    published = await cluster.get(secret(f"{name}-login"))
    return {key: base64.b64decode(value).decode() for key, value in published["data"].items()}


async def remove(cluster, obj):
    await cluster.delete(obj)
    await cluster.until_gone(obj)


async def existing(postgres, name):
    statement = """SELECT 'role' FROM pg_roles WHERE rolname = %s
                   UNION ALL SELECT 'database' FROM pg_database WHERE datname = %s"""
    return {kind for (kind,) in await postgres.query(statement, name, name)}


async def test_the_example_gives_a_login_that_works_and_deleting_it_drops_everything(cluster, postgres):
    running = await start(cluster, postgres)
    _, manifest = load_documents((EXAMPLE / "database.yaml").read_bytes(), source="database.yaml")
    shop = await cluster.until(await cluster.apply(manifest), ready=True)
    login = await login_of(cluster)
    assert await postgres.query("SELECT current_user, current_database()", **login) == [("shop", "shop")]
    assert login["password"] not in postgres.log.read_text()

    await running.stop()
    await start(cluster, postgres)
    await cluster.patch(shop, {"spec": {"connectionLimit": 3}})
    await cluster.until(shop, ready=True)
    assert await postgres.query("SELECT rolconnlimit FROM pg_roles WHERE rolname = 'shop'", **login) == [(3,)]

    async with await psycopg.AsyncConnection.connect(**login, autocommit=True):
        await remove(cluster, shop)
    assert await existing(postgres, "shop") == set()


async def test_an_outage_shows_holds_up_a_deletion_and_clears(cluster, postgres):
    await start(cluster, postgres)
    kept = await cluster.until(await cluster.apply(database("kept", check_seconds=1)), ready=True)
    dropped = await cluster.until(await cluster.apply(database("dropped", called="old")), ready=True)

    postgres.stop()
    await cluster.delete(dropped)
    for each in (kept, dropped):
        failure = (await cluster.until(each, root_cause="ConnectionFailed")).status.failure
        assert (failure.step, failure.terminal) == ("Connect", False)
        assert postgres.login["port"] in failure.message

    await postgres.start()
    assert (await cluster.until(kept, ready=True)).status.failure is None
    await cluster.until_gone(dropped)
    assert await existing(postgres, "dropped") == set()


async def test_mending_the_servers_secret_is_enough(cluster, postgres):
    await cluster.run(operator)
    shop = await cluster.apply(database("mended"))
    never_reached = await cluster.apply(database("never", called="never"))
    await cluster.until(shop, reason="ServerSecretIncomplete")
    await cluster.until(never_reached, reason="ServerSecretIncomplete")
    await remove(cluster, never_reached)

    await cluster.apply(secret("server", **postgres.login | {"password": "mistaken"}))
    assert "password authentication" in (await cluster.until(shop, reason="ConnectionFailed")).status.failure.message
    await cluster.apply(secret("server", **postgres.login))
    await cluster.until(shop, ready=True)


@pytest.mark.parametrize("kind", ["role", "database"])
async def test_what_someone_else_created_is_neither_taken_nor_dropped(cluster, postgres, kind):
    name = f"their_{kind}"
    await postgres.query(f"CREATE {kind} {name}")
    await start(cluster, postgres)
    shop = await cluster.until(await cluster.apply(database(name)), reason="NameTaken")
    assert await cluster.get(secret("shop-login")) is None
    assert await postgres.query("SELECT FROM pg_roles WHERE rolname = %s AND rolcanlogin", name) == []

    await remove(cluster, shop)
    assert await existing(postgres, name) == {kind}


async def test_a_second_object_gets_a_name_only_once_the_first_has_gone(cluster, postgres):
    await start(cluster, postgres)
    first = await cluster.until(await cluster.apply(database("wanted")), ready=True)
    second = await cluster.apply(database("wanted", called="second", check_seconds=1))
    await cluster.until(second, reason="NameTaken")
    assert await postgres.query("SELECT 1", **await login_of(cluster))

    await remove(cluster, first)
    await cluster.until(second, ready=True)


async def test_a_name_is_only_a_name(cluster, postgres):
    await start(cluster, postgres)
    name = 'Ünï "x"; DROP ROLE postgres; --\'%s{}\\'
    shop = await cluster.until(await cluster.apply(database(name)), ready=True)
    assert await postgres.query("SELECT current_database()", **await login_of(cluster)) == [(name,)]
    await remove(cluster, shop)
    assert await existing(postgres, name) == set()

    await cluster.until(await cluster.apply(database("pg_mine")), reason="NameReserved")
    for would_be_cut in ("é" * 32, "postgres\0x", ""):
        with pytest.raises(ApiError, match=r"spec\.name"):
            await cluster.apply(database(would_be_cut, called="refused"))


async def test_the_server_ends_the_same_wherever_the_operator_dies(sweep, postgres):
    async def keep_one_and_drop_one(cluster):
        await start(cluster, postgres)
        await cluster.until(await cluster.apply(database(f"{cluster.namespace}-kept")), ready=True)
        dropped = await cluster.apply(database(f"{cluster.namespace}-dropped", called="old"))
        await remove(cluster, await cluster.until(dropped, ready=True))
        await cluster.delete(secret("old-login"))  # The garbage collector may not know the new CRD yet.

    async def on_the_server(cluster):
        return {
            "login": await postgres.query("SELECT current_user = current_database()", **await login_of(cluster)),
            "dropped": sorted(await existing(postgres, f"{cluster.namespace}-dropped")),
            "drafts": await postgres.query("SELECT datname FROM pg_database WHERE datname LIKE 'upwell-%'"),
        }

    await sweep(keep_one_and_drop_one, outside=on_the_server, may_differ=["Secret/*:data.*"], sample=2)

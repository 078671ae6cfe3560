"""An operator that gives each Database a PostgreSQL database, a role that owns it, and a Secret to log in with."""

import base64
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

import psycopg
from msgspec import Meta
from postgres_server import Server

from upwell import Context, Failure, Immutable, Model, Operator, Resource, Rule, Stalled, Status

# PostgreSQL silently cuts a longer name, or one with a NUL, which would make it the name of something else.
Name = Annotated[
    str,
    Meta(max_length=63, pattern=r"^[^\x00]+$"),
    Rule("size(bytes(self)) <= 63", "PostgreSQL's names have at most 63 bytes"),
]


class DatabaseSpec(Model):
    name: Annotated[Name, Immutable]
    """The name of the database, and of the role that owns it."""
    server_secret: Annotated[str, Meta(min_length=1), Immutable]
    """A Secret in this namespace with the host, port, user and password of the server's administrator."""
    connection_limit: Annotated[int, Meta(ge=0, le=100_000)] = 20
    """How many connections the role may have at once."""
    check_seconds: Annotated[int, Meta(ge=1)] = 60
    """How often the server is checked."""


class DatabaseStatus(Status):
    reached_server: bool = False
    """Whether the server was ever reached. Until then there is nothing to drop."""


class Database(Resource, group="postgres.example.com", version="v1"):
    """A PostgreSQL database. Deleting this object drops it."""

    spec: DatabaseSpec
    status: DatabaseStatus = DatabaseStatus()


operator = Operator("postgres")


@operator.reconcile(Database, owns=["v1/Secret"], backoff=(1, 30))
async def reconcile(database: Database, ctx: Context) -> None:
    spec = database.spec
    ctx.wake_after(spec.check_seconds)  # No watch reports an outage, or that a name has become free.
    async with connect(database, ctx) as server:
        if not database.status.reached_server:
            database.status.reached_server = True
            await ctx.save()  # From here on there may be something to drop, which finalize must know.
        with ctx.step("Claim"):
            await server.create_role(spec.name)
            await server.create_database(spec.name)
        with ctx.step("Login"):
            password = await publish_login(database, server, ctx)
            await server.allow_login(spec.name, password, spec.connection_limit)


@operator.finalize(Database)
async def finalize(database: Database, ctx: Context) -> None:
    if database.status.reached_server:
        async with connect(database, ctx) as server:
            await server.drop(database.spec.name)


@asynccontextmanager
async def connect(database: Database, ctx: Context) -> AsyncIterator[Server]:
    """Log in as the administrator. Because the Secret is read through `ctx`, a change of it starts an attempt."""
    with ctx.step("Connect"):
        name = database.spec.server_secret
        admin = await read_secret(name, ctx)
        if missing := [key for key in ("host", "port", "user", "password") if not admin.get(key)]:
            raise Stalled("ServerSecretIncomplete", f"Secret/{name} must exist and have: {', '.join(missing)}")
        try:
            connection = await psycopg.AsyncConnection.connect(
                host=admin["host"],
                port=admin["port"],
                user=admin["user"],
                password=admin["password"],
                dbname="postgres",
                connect_timeout=10,
                autocommit=True,
            )
        except psycopg.OperationalError as error:
            raise Failure("ConnectionFailed", str(error)) from None
    async with connection:
        yield Server(connection, owner=database.metadata.uid)


async def publish_login(database: Database, server: Server, ctx: Context) -> str:
    """Apply the Secret that applications log in with, and return its password, which is made only once."""
    name = f"{database.metadata.name}-login"
    password = (await read_secret(name, ctx)).get("password") or secrets.token_urlsafe()
    role = database.spec.name
    login = {"host": server.host, "port": server.port, "dbname": role, "user": role, "password": password}
    data = {key: base64.b64encode(value.encode()).decode() for key, value in login.items()}
    await ctx.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
    return password


async def read_secret(name: str, ctx: Context) -> dict[str, str]:
    """Return a Secret's values as text, or none if it does not exist."""
    secret: dict[str, Any] = await ctx.get("v1/Secret", name) or {}
    return {key: base64.b64decode(value).decode() for key, value in secret.get("data", {}).items()}

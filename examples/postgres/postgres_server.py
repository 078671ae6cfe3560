"""The SQL. Whatever is created gets a comment that names its owner, and nothing without that comment is changed."""

from typing import Literal

from psycopg import AsyncConnection, errors
from psycopg.sql import SQL, Identifier

from upwell import Stalled

COMMENT_OF = {
    "role": "SELECT shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = %s",
    "database": "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s",
}
Kind = Literal["role", "database"]


class Server:
    """A PostgreSQL server, on behalf of the object whose uid is `owner`. Each call can be cut short and repeated."""

    def __init__(self, connection: AsyncConnection, *, owner: str) -> None:
        self.host, self.port = connection.info.host, str(connection.info.port)
        self._connection = connection
        self._mark = f"upwell-{owner}"

    async def create_role(self, name: str) -> None:
        """Create the role if it is missing. It cannot log in yet."""
        if await self._is_free("role", name):
            try:
                async with self._connection.transaction():
                    await self._run(SQL("CREATE ROLE {}"), Identifier(name))
                    await self._run(SQL("COMMENT ON ROLE {} IS {}"), Identifier(name), self._mark)
            except errors.ReservedName as error:
                raise Stalled("NameReserved", f"PostgreSQL reserves the name {name!r}") from error

    async def create_database(self, name: str) -> None:
        """Create the database if it is missing, for the role of the same name alone."""
        if await self._is_free("database", name):
            # CREATE DATABASE runs in no transaction, so a crash could part it from its comment. It is
            # therefore made under a name that only this owner uses, and gets its name and its comment together.
            draft = Identifier(self._mark)
            await self._run(SQL("DROP DATABASE IF EXISTS {}"), draft)
            await self._run(SQL("CREATE DATABASE {} OWNER {}"), draft, Identifier(name))
            async with self._connection.transaction():
                await self._run(SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC"), draft)
                await self._run(SQL("COMMENT ON DATABASE {} IS {}"), draft, self._mark)
                await self._run(SQL("ALTER DATABASE {} RENAME TO {}"), draft, Identifier(name))

    async def allow_login(self, name: str, password: str, limit: int) -> None:
        """Set the password of a role that `create_role` has accepted. Only its hash can reach the server's log."""
        hashed = self._connection.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256").decode()
        await self._run(SQL("ALTER ROLE {} LOGIN PASSWORD {} CONNECTION LIMIT {}"), Identifier(name), hashed, limit)

    async def drop(self, name: str) -> None:
        """Drop what was created for this owner, and leave anything else of that name."""
        await self._run(SQL("DROP DATABASE IF EXISTS {}"), Identifier(self._mark))
        if await self._comments("database", name) == [self._mark]:
            await self._run(SQL("DROP DATABASE {} WITH (FORCE)"), Identifier(name))
        if await self._comments("role", name) == [self._mark]:
            await self._run(SQL("DROP ROLE {}"), Identifier(name))

    async def _is_free(self, kind: Kind, name: str) -> bool:
        """Return True if the name is unused and False if it is this owner's. Raise if it is someone else's."""
        comments = await self._comments(kind, name)
        if comments not in ([], [self._mark]):
            raise Stalled("NameTaken", f"the {kind} {name!r} exists, and was not created for this Database")
        return not comments

    async def _comments(self, kind: Kind, name: str) -> list[str | None]:
        cursor = await self._connection.execute(COMMENT_OF[kind], [name])
        return [comment async for (comment,) in cursor]

    async def _run(self, statement: SQL, *values: Identifier | str | int) -> None:
        # These statements take no parameters, so psycopg quotes each name and value into the text.
        await self._connection.execute(statement.format(*values))

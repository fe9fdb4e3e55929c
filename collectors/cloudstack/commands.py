"""Commands that show an operator what gpudrift read."""

import shlex
from functools import lru_cache

_EXECUTE = " -e "


def mysql_command(statement: str, client: str = "mysql cloud") -> str:
    # Double quotes read better, and the statements hold nothing that a shell expands in them.
    return f'{client}{_EXECUTE}"{statement}"'


def mysql_client(host: str, port: int, user: str, database: str) -> str:
    return shlex.join(["mysql", "-h", host, "-P", str(port), "-u", user, "-p", database])


@lru_cache(maxsize=16)
def narrowed(command: str, table: str, shown: tuple[str, ...], column: str, key: str) -> str:
    """The command for the rows whose column is `key`, which is a number or a UUID."""
    client, is_sql, _ = command.rpartition(_EXECUTE)
    if is_sql and key.isdigit():
        return mysql_command(f"SELECT {', '.join(shown)} FROM {table} WHERE {column} = {key}", client)
    if command.startswith("cmk ") and not key.isdigit():
        return f"{command} {column.replace('_', '')}={key}"
    return command


def without_account(command: str) -> str:
    """For a capture, which need not say where the database is or who read it."""
    _, is_sql, statement = command.rpartition(_EXECUTE)
    return mysql_command(statement.strip('"')) if is_sql else command

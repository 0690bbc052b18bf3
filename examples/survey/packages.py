"""`packages.py PACKAGE VALUE` stores a value durably in `db`. With no value, it prints what is there."""

import sys
from importlib import import_module
from typing import Any


def duckdb(value: str | None) -> Any:
    database = import_module("duckdb").connect("db", config={"threads": 1})
    if value is None:
        return database.sql("select * from t").fetchall()
    database.execute("create table if not exists t(v text); insert into t values (?)", [value])
    print("saved", flush=True)
    database.close()


def lmdb(value: str | None) -> Any:
    with import_module("lmdb").open("db") as database, database.begin(write=value is not None) as transaction:
        if value is None:
            return list(transaction.cursor())
        transaction.put(value.encode(), b"")


def persist_queue(value: str | None) -> Any:
    queue = import_module("persistqueue").Queue("db", tempdir=".")
    if value is None:
        return [queue.get_nowait() for _ in range(queue.qsize())]
    queue.put(value)


def zodb(value: str | None) -> Any:
    database = import_module("ZODB").DB("db")
    with database.transaction() as connection:
        if value is None:
            return sorted(connection.root())
        connection.root()[value] = True
    print("saved", flush=True)
    database.close()


if __name__ == "__main__":
    package, *values = sys.argv[1:]
    contents = globals()[package](values[0] if values else None)
    if not values:
        print(contents)

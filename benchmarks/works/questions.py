"""The ten group-by questions of db-benchmark, from the columns of a polars table to the answer."""

import importlib
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import fastidx as fx

from .common import Work


class Question(NamedTuple):
    keys: tuple[str, ...]
    ours: Callable[[Any, Any], Any]  # of the table and the labels
    sql: tuple[str, ...]
    polars: Callable[[Any], Any] | None = None  # where it does not take that SQL


def _each(*pairs: tuple[str, Any]) -> Callable[[Any, Any], Any]:
    return lambda table, by: [fx.group_reduce(table[name], by, op) for name, op in pairs]


VALUES = ("v1", "v2", "v3")
QUESTIONS = {
    "sum by 100 strings": Question(("id1",), _each(("v1", "sum")), ("sum(v1)",)),
    "sum by two strings": Question(("id1", "id2"), _each(("v1", "sum")), ("sum(v1)",)),
    "sum and mean by many strings": Question(
        ("id3",), _each(("v1", "sum"), ("v3", "mean")), ("sum(v1)", "avg(v3)")
    ),
    "means by 100 integers": Question(
        ("id4",), _each(*((v, "mean") for v in VALUES)), tuple(f"avg({v})" for v in VALUES)
    ),
    "sums by many integers": Question(
        ("id6",), _each(*((v, "sum") for v in VALUES)), tuple(f"sum({v})" for v in VALUES)
    ),
    "median and std by two integers": Question(
        ("id4", "id5"),
        lambda table, by: fx.group_reduce(table["v3"], by, ("median", "std"), ddof=1),
        ("median(v3)", "stddev(v3)"),
    ),
    "range by many strings": Question(
        ("id3",),
        lambda table, by: [np.subtract(*_each(("v1", "max"), ("v2", "min"))(table, by))],
        ("max(v1) - min(v2)",),
    ),
    "top two by many integers": Question(
        ("id6",),
        lambda table, by: [fx.top_k(table["v3"], 2, by=by)[0]],
        ("max(v3, 2)",),
        lambda pl: [pl.col("v3").top_k(2)],
    ),
    "correlation by two keys": Question(
        ("id2", "id4"),
        lambda table, by: [fx.group_reduce(table["v1"], by, "corr", other=table["v2"]) ** 2],
        ("pow(corr(v1, v2), 2)",),
        lambda pl: [pl.corr("v1", "v2") ** 2],
    ),
    "sum and count by six keys": Question(
        ("id1", "id2", "id3", "id4", "id5", "id6"),
        lambda table, by: fx.group_reduce(table["v3"], by, ("sum", "count")),
        ("sum(v3)", "count(v3)"),
    ),
}


@cache
def _table(n: int) -> Any:
    pl, rng, many = importlib.import_module("polars"), np.random.default_rng(0), n // 100 + 1

    def names(count: int, digits: int) -> Any:
        return pl.Series([f"id{k:0{digits}}" for k in range(count)]).gather(rng.choice(count, n))

    counts = {"id4": 100, "id5": 100, "id6": many, "v1": 5, "v2": 15}
    numbers = {name: rng.integers(1, count + 1, n, np.int32) for name, count in counts.items()}
    strings = {"id1": names(100, 3), "id2": names(100, 3), "id3": names(many, 10)}
    return pl.DataFrame(strings | numbers | {"v3": rng.random(n)})


@cache
def _database(duckdb: Any, n: int) -> Any:
    connection = duckdb.connect()
    connection.from_arrow(_table(n).to_arrow()).create("x")
    return connection


def question(n: int, name: str) -> Work:
    """The groups may come in any order. The peers also gather each group's keys."""
    (keys, ours, sql, own), table = QUESTIONS[name], _table(n)
    columns = tuple(table[key] for key in keys)
    query = (
        f"create or replace temp table answer as select {', '.join(keys + sql)} from x group by all"
    )

    def by_polars(pl: Any) -> Any:
        wanted = own(pl) if own else [pl.sql_expr(x).alias(x) for x in sql]
        return lambda: table.group_by(keys).agg(wanted)

    read = [*keys, *(v for v in VALUES if v in "".join(sql))]
    return Work(
        lambda: ours(table, fx.factorize(columns if len(keys) > 1 else columns[0], sort=False)),
        table.select(read).estimated_size(),
        {
            "polars": by_polars,
            "DuckDB": lambda duckdb: partial(_database(duckdb, n).execute, query),
        },
    )

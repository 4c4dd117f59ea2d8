"""`streamclust export`."""

from typing import Any

import click

import streamclust
from streamclust.cli.command import command
from streamclust.cli.parameters import model_argument, overwrite_option
from streamclust.cli.terminal import Terminal


@command([])
@model_argument
@click.option(
    "-o", "--output", metavar="FILE", required=True, help="Write this .sql, .onnx or .json file."
)
@click.option(
    "--dialect",
    metavar="NAME",
    help="duckdb, sqlite, postgres, bigquery, snowflake or spark. [default: duckdb]",
)
@click.option("--table", metavar="NAME", help="The table that the query reads. [default: input]")
@click.option(
    "--column", metavar="NAME", help="The column of the clusters' ids. [default: cluster]"
)
@click.option("--add", metavar="name", help="Add the clusters' names, as cluster_name.")
@overwrite_option
def export(terminal: Terminal, model: str, output: str, **options: Any) -> None:
    """Write MODEL as SQL, ONNX or JSON, to label raw rows elsewhere.

    \b
    streamclust export big.model -o segments.sql --dialect postgres --table orders
    """
    from streamclust.io.outputs import check_output

    loaded = streamclust.load(model)
    check_output(output, [model])
    loaded.export(output, **options)
    terminal.show({"export": output}, [f"Wrote {output}."])

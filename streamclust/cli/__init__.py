"""The command line: a thin client of the library. Commands import it only when they run."""

import contextlib
from collections.abc import Iterator
from typing import Any

import click

from streamclust import __version__
from streamclust.cli.assign import assign
from streamclust.cli.describe import describe
from streamclust.cli.export import export
from streamclust.cli.fit import fit
from streamclust.cli.ingest import ingest
from streamclust.cli.inspect import inspect
from streamclust.cli.merge import merge
from streamclust.cli.name import name
from streamclust.cli.outliers import outliers
from streamclust.cli.recluster import recluster
from streamclust.cli.report import report
from streamclust.messages.redaction import redact_quoted


class _Commands(click.Group):
    """click's own errors quote the arguments, which may be URLs with secrets."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _redacting():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _redacting():
            return super().invoke(ctx)


@contextlib.contextmanager
def _redacting() -> Iterator[None]:
    try:
        yield
    except click.ClickException as error:
        error.message = redact_quoted(error.message)  # type: ignore[misc]
        raise


@click.group(
    cls=_Commands,
    commands=[
        inspect,
        fit,
        ingest,
        merge,
        recluster,
        assign,
        describe,
        name,
        outliers,
        report,
        export,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="streamclust")
def main() -> None:
    """Cluster data larger than memory in one scan.

    \b
    streamclust fit big.parquet -k 50 -m big.model -o labels.parquet
    """

"""The `gateway` command."""

import asyncio
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gateway.billing.billing import stored_report
from gateway.billing.report import GROUPS, Query, as_csv, as_table, query_of
from gateway.billing.totals import today
from gateway.config.diagnostics import describe, likely_typos
from gateway.config.loading import load_config, load_stores
from gateway.config.schema import Config
from gateway.model.errors import ConfigError, GatewayError, format_path
from gateway.mount import GatewayApp
from gateway.probe import report
from gateway.probe.run import Result, run_checks
from gateway.server import serving
from gateway.server.launch import Launch
from gateway.service.service import Service
from gateway.util.clock import SYSTEM_CLOCK

_config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="GATEWAY_CONFIG",
    show_envvar=True,
    help="A TOML file. Without one: the sandbox, and each provider whose usual key is set.",
)
_host_option = click.option(
    "--host",
    default="127.0.0.1",
    envvar="GATEWAY_HOST",
    show_envvar=True,
    help="The address to listen on.",
)
_workers_option = click.option(
    "--workers",
    default=1,
    type=click.IntRange(1),
    envvar="GATEWAY_WORKERS",
    show_envvar=True,
    help="Processes. They share the store, so that cannot be `memory`.",
)


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.version_option(package_name="llm-stream-gateway")
def main() -> None:
    """One resumable SSE stream from any LLM provider."""


@main.command()
@_config_option
@_host_option
# Not GATEWAY_PORT, which Kubernetes sets to a URL when a Service is named `gateway`.
@click.option(
    "--port",
    default=8080,
    type=click.IntRange(0, 65535),
    envvar="GATEWAY_HTTP_PORT",
    help="The port to listen on.",
    show_envvar=True,
)
@_workers_option
def serve(config: Path | None, host: str, port: int, workers: int) -> None:
    """Run the gateway."""
    with _one_line_errors():
        serving.serve(Launch(config, host, workers), port)


@main.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@_config_option
@_host_option
@_workers_option
@click.option(
    "--app",
    metavar="MODULE:NAME",
    help="What `create_app` returned in an application, to check that with its functions.",
)
def check(file: Path | None, config: Path | None, host: str, workers: int, app: str | None) -> None:
    """Refuse whatever `serve` would, and list what a configuration offers."""
    with _one_line_errors():
        loaded = _config_of(app) if app else Launch(file or config, host, workers).load()
    click.echo("\n".join(describe(loaded)))
    for typo in likely_typos(loaded, os.environ):
        click.echo(f"Warning: {typo}", err=True)


def _config_of(app: str) -> Config:
    """Import an application as uvicorn does, and give the configuration of its gateway."""
    sys.path.insert(0, "")
    try:
        mounted = pkgutil.resolve_name(app)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"--app {app}: {error}") from None
    if not isinstance(mounted, GatewayApp):
        raise ConfigError(f"--app {app}: should name what `gateway.create_app` returned")
    Service(mounted.config)  # it connects to nothing yet, but builds every tool
    return mounted.config


@main.command()
@click.argument("model")
@_config_option
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
@click.option(
    "--record",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="Save the provider's exchanges there, without credentials, for a `replay` provider.",
)
def probe(model: str, config: Path | None, as_json: bool, record: Path | None) -> None:
    """Try MODEL with a few small requests, and print what works.

    MODEL is `provider/model-id` or an alias. The provider charges for the requests.
    """
    with _one_line_errors():
        results = asyncio.run(_probe(load_config(config, os.environ), model, as_json, record))
    if any(result.status == "failed" for result in results):
        raise SystemExit(1)


async def _probe(config: Config, model: str, as_json: bool, record: Path | None) -> list[Result]:
    results: list[Result] = []
    async for result in run_checks(config, model, record):
        if not as_json:
            click.echo(report.row(result, with_heading=not results))
        results.append(result)
    click.echo(report.as_json(model, results) if as_json else report.summary(results))
    return results


@main.command()
@_config_option
@click.option(
    "--from", "first", metavar="DAY", help="The first day, in UTC; by default the month's first."
)
@click.option(
    "--to", "last", metavar="DAY", help="The last day, which is included; by default today."
)
@click.option("--group-by", default="key", help=f"Any of {', '.join(GROUPS)}, with commas between.")
@click.option("--csv", "is_csv", is_flag=True, help="Print CSV, not a table.")
def usage(
    config: Path | None, first: str | None, last: str | None, group_by: str, is_csv: bool
) -> None:
    """Print who has used and spent what."""
    try:
        query = query_of(first, last, group_by, today(SYSTEM_CLOCK))
    except GatewayError as error:
        option = {"groupBy": "group-by"}.get(field := format_path(error.field), field)
        raise click.BadParameter(error.reason, param_hint=f"--{option}") from None
    with _one_line_errors():
        asyncio.run(_print_usage(load_stores(config, os.environ), query, is_csv))


async def _print_usage(config: Config, query: Query, is_csv: bool) -> None:
    async with stored_report(config, query) as lines:
        if is_csv:
            async for piece in as_csv(lines, query.groups):
                click.echo(piece, nl=False)
        else:
            click.echo(as_table([line async for line in lines], query.groups), nl=False)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (ConfigError, GatewayError) as error:
        raise click.ClickException(str(error)) from None

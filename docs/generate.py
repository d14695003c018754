"""Writes the parts of docs/reference that are derived from the code: `make docs`.

Each lies between two comments in its page. A test fails while one of them is stale.
"""

import ast
import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args, get_origin

import click
from prometheus_client.metrics import MetricWrapperBase
from pydantic import BaseModel
from pydantic.fields import FieldInfo
from starlette.applications import Starlette
from starlette.testclient import TestClient

from docs.blocks import filled
from gateway import cli
from gateway.config.presets import Preset
from gateway.config.schema import Config
from gateway.model.errors import Code
from gateway.model.limits import MIB
from gateway.providers.registry import ADAPTERS
from gateway.providers.replay.replayer import ReplaySettings
from gateway.providers.settings import ProviderSettings
from gateway.telemetry.metrics import Metrics
from gateway.web.routes import openapi

REFERENCE = Path(__file__).parent / "reference"
KEY_HEADINGS = ("Key", "Default", "Meaning")


def configuration() -> str:
    parts = []
    for name, field in Config.model_fields.items():
        model = ProviderSettings if name == "providers" else _model_in(field.annotation)
        has_names = dict in map(get_origin, (field.annotation, *get_args(field.annotation)))
        parts.append(f"## `[{name}{'.<name>' if has_names else ''}]`")
        parts.append(_table(KEY_HEADINGS, _keys(model, leaving_out=Preset)))
        if name == "providers":
            parts += ["These keys belong to some types only.", _provider_keys()]
    parts += ["## Aliases and agents", "Both `[models.<name>]` and `[agents.<name>]` take these."]
    return "\n\n".join([*parts, _table(KEY_HEADINGS, _keys(Preset))])


def _provider_keys() -> str:
    types = {kind: adapter.settings_type for kind, adapter in ADAPTERS.items()}
    rows = (
        [f"{key} on `{kind}`", *rest]
        for kind, model in sorted((types | {"replay": ReplaySettings}).items())
        for key, *rest in _keys(model, model.__base__ if kind == "sandbox" else ProviderSettings)
    )
    return _table(KEY_HEADINGS, rows)


def _keys(
    model: type[BaseModel], leaving_out: type[BaseModel] | None = None
) -> Iterator[list[str]]:
    inherited = leaving_out.model_fields if leaving_out and issubclass(model, leaving_out) else {}
    meanings = _attribute_docstrings(model)
    for name, field in model.model_fields.items():
        # No file can set an excluded field, and `options` is gathered from other keys.
        if name not in inherited and not field.exclude and name != "options":
            key = field.alias or name
            yield [f"`{key}`", _default(key, field), meanings.get(name, "")]


def _default(key: str, field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", [], {}) or isinstance(value, BaseModel):
        return ""
    if key.endswith("_bytes") and value % MIB == 0:
        return f"{value // MIB} MiB"
    return f"`{json.dumps(value, separators=(',', ':'))}`"


def _model_in(annotation: Any) -> Any:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _attribute_docstrings(documented: type) -> dict[str, str]:
    """The first paragraph of the string that follows each attribute, which Python does not keep."""
    found = {}
    for each in reversed(documented.__mro__):
        if each.__module__.startswith("gateway."):
            for statement, following in pairwise(ast.parse(inspect.getsource(each)).body[0].body):
                match statement, following:
                    case (
                        ast.AnnAssign(target=ast.Name(name)) | ast.Assign([ast.Name(name)]),
                        ast.Expr(ast.Constant(str(text))),
                    ):
                        found[name] = " ".join(text.partition("\n\n")[0].split())
    return found


def command_line() -> str:
    parts = []
    for name, command in cli.main.commands.items():
        arguments = [p.make_metavar(click.Context(command)) for p in _of(command, click.Argument)]
        parts += [f"## `{' '.join(['gateway', name, *arguments])}`", " ".join(command.help.split())]
        rows = map(_option, _of(command, click.Option))
        parts.append(_table(("Option", "Variable", "Default", "Meaning"), rows))
    return "\n\n".join(parts)


def _of(command: click.Command, kind: type) -> list[Any]:
    return [parameter for parameter in command.params if isinstance(parameter, kind)]


def _option(option: click.Option) -> list[str]:
    default = option.default if type(option.default) in (str, int) else None
    cells = (f"`{each}`" if each else "" for each in (option.opts[0], option.envvar, default))
    return [*cells, " ".join((option.help or "").split())]


def metrics() -> str:
    rows = []
    for metric in vars(Metrics()).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + ("_total" if family.type == "counter" else "")
            labels = ", ".join(f"`{label}`" for label in metric._labelnames)
            rows.append([f"`{name}`", labels, family.documentation])
    return _table(("Metric", "Labels", "Meaning"), sorted(rows))


def errors() -> str:
    meanings = _attribute_docstrings(Code)
    rows = (
        [f"`{c}`", str(c.http_status), "yes" if c.retryable else "no", meanings.get(c.name, "")]
        for c in sorted(Code, key=lambda code: code.http_status)
    )
    return _table(("Code", "Status", "Retryable", "Meaning"), rows)


def routes() -> str:
    paths = TestClient(Starlette(routes=openapi.ROUTES)).get("/openapi.json").json()["paths"]
    rows = (
        [f"`{method.upper()} {path}`", operation["summary"]]
        for path, operations in paths.items()
        for method, operation in operations.items()
        if method != "parameters"
    )
    return _table(("Route", "Purpose"), rows)


def _table(headings: Iterable[str], rows: Iterable[list[str]]) -> str:
    lines = [list(headings), ["---" for _ in headings], *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


GENERATED: dict[str, Callable[[], str]] = {
    "configuration.md": configuration,
    "cli.md": command_line,
    "metrics.md": metrics,
    "errors.md": errors,
    "routes.md": routes,
}


def fresh(page: str) -> str:
    """The page as it should be, given the code."""
    return filled((REFERENCE / page).read_text("utf-8"), "generated", GENERATED[page]())


if __name__ == "__main__":
    for page in GENERATED:
        (REFERENCE / page).write_text(fresh(page), "utf-8")

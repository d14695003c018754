"""The gateway mounted in another application: its routes, users, functions and lifespan."""

import asyncio
import sys
import threading
from datetime import date
from functools import partial
from typing import Annotated, Literal
from uuid import UUID

import pytest
import structlog
from click.testing import CliRunner
from pydantic import BaseModel, Field
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.routing import Mount, Route

from gateway import ConfigError, ToolContext, ToolError, create_app, tool
from gateway.cli import main
from tests.agents.support import agent, results_of
from tests.support.client import Client, text_of
from tests.support.hosting import around, hosted
from tests.support.provider import PROVIDER_KEY, Held
from tests.support.servers import API_KEY, KEYS
from tests.support.wires import Answer, Call


@pytest.fixture(autouse=True)
def environ(monkeypatch, tmp_path):
    environ = {"PROVIDER_KEY": PROVIDER_KEY, "GATEWAY_DATA_DIR": str(tmp_path / "data")}
    monkeypatch.setattr("os.environ", environ)
    return environ


@pytest.fixture
def host(cleanup):
    """`host(app)` serves it, and gives a client of its `/llm`."""
    return lambda app: cleanup.enter_context(Client(f"{cleanup.enter_context(hosted(app))}/llm"))


@pytest.fixture
def mount(host, provider, write_config):
    """`mount(toml, **arguments)` serves a gateway with the provider `anthropic` in a bare host."""

    def start(toml="", **arguments):
        config = write_config(provider.section("anthropic") + toml)
        return host(around(create_app(config, **arguments)))

    return start


async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-host"] = "seen"
    return response


@pytest.fixture
def mounted(host, provider, write_config):
    llm = create_app(write_config(provider.section("anthropic", "p")))
    app = Starlette(
        routes=[Mount("/llm", llm)],
        middleware=[Middleware(BaseHTTPMiddleware, stamp), Middleware(GZipMiddleware, 1)],
        lifespan=lambda _: llm.router.lifespan_context(llm),
    )
    return host(app)


def test_a_stream_is_live_and_resumes_through_the_hosts_middleware(mounted, provider):
    held = provider.script(Held(Answer("One two three"), "One"))

    with mounted.start(model="p/m") as first:
        first.until("delta")  # the provider is still holding the rest
    with mounted.resume(first.ids[-1]) as second:
        held.resume()
        events = first.events + second.finish()

    assert first.response.headers["x-host"] == "seen"
    assert (text_of(events), events[-1]["type"]) == ("One two three", "done")
    assert len(provider.requests) == 1


def test_stop_works_at_the_location_that_a_stream_gives(mounted, provider):
    provider.script(Held(Answer("One two"), "One"))

    with mounted.start(model="p/m") as stream:
        stream.until("delta")
        location = stream.response.headers["location"]
        assert location == f"/llm/v1/streams/{stream.id}"
        assert mounted.delete(mounted.base_url.join(location)).status_code == 204

        assert stream.finish()[-1]["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(20)


def test_every_url_that_is_handed_out_has_the_prefix(mounted):
    created = mounted.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"})

    assert created.headers["location"] == created.json()["url"]
    assert "event: done" in mounted.get(mounted.base_url.join(created.json()["url"])).text
    assert mounted.get("/openapi.json").json()["servers"] == [{"url": "/llm"}]
    assert "/llm/openapi.json" in mounted.get("/nothing").json()["error"]["message"]


def test_routes_are_told_apart_under_the_prefix(mounted):
    from_elsewhere = {"origin": "https://elsewhere.example"}

    assert mounted.get("/", headers=from_elsewhere).headers["content-encoding"] == "gzip"
    assert mounted.get("/healthz", headers={"host": "pod.internal"}).status_code == 200
    assert mounted.get("/v1/models", headers=from_elsewhere).status_code == 403
    assert mounted.post("/v1/chat/completions", json={}).json()["error"]["param"] == "model"


# Its lifespan.


def test_the_app_can_be_started_again_and_says_when_it_is_not_running(host):
    llm = create_app()

    for _ in range(2):
        with hosted(around(llm)) as url, Client(f"{url}/llm") as client:
            assert client.ending(model="sandbox/demo", maxTokens=2)["finishReason"] == "length"

    status, _, message = host(Starlette(routes=[Mount("/llm", llm)])).refusal(model="sandbox/demo")
    assert status == 503
    assert "must enter its `lifespan`" in message


def test_the_host_reloads_it_and_a_faulty_file_changes_nothing(host, provider, write_config):
    path = write_config(provider.section("anthropic"))
    llm = create_app(path, tools=[whose])

    async def reload(_):
        try:
            await llm.reload()
        except ConfigError as error:
            return Response(str(error), 400)
        return Response()

    client = host(around(llm, Route("/reload", reload)))
    assert client.refusal(agent="helper")[0] == 404

    path.write_text(provider.section("anthropic") + agent(tools=["whose"]))
    assert client.get(client.base_url.join("/reload")).status_code == 200
    path.write_text("[agents")
    assert "not valid TOML" in client.get(client.base_url.join("/reload")).text
    assert client.ending(agent="helper")["finishReason"] == "stop"


# Its users.


def by_header(request):
    return request.headers.get("x-user")


async def by_bearer(request):
    scheme, _, user = request.headers.get("authorization", "").partition(" user-")
    return int(user) if scheme == "Bearer" else None


def test_a_signed_in_user_reaches_only_their_own_streams(mount, holding):
    gateway = mount(identify=by_bearer)
    ann, bob = holding(gateway, "user-1"), holding(gateway, "user-2")

    with ann.start(model="anthropic/m") as stream:
        events = stream.finish()

    assert ann.replay(stream.id) == events
    assert bob.get(f"/v1/streams/{stream.id}").status_code == 403
    assert bob.delete(f"/v1/streams/{stream.id}").status_code == 403
    assert bob.refusal(model="anthropic/m", user="1")[0] == 403
    assert gateway.refusal(model="anthropic/m") == (401, "unauthorized", "sign in first")
    assert gateway.get("/healthz").status_code == 200


def test_a_user_has_a_tokens_rights_and_an_api_key_keeps_its_own(mount, holding, environ):
    environ |= KEYS
    gateway = mount(identify=by_bearer)
    user, backend = holding(gateway, "user-1"), holding(gateway, API_KEY)
    raw = {"model": "anthropic/m", "providerOptions": {"anthropic": {"body": {"x": 1}}}}

    assert user.refusal(**raw)[0] == 403
    assert user.post("/v1/tokens", json={"models": ["*"]}).status_code == 403
    assert user.get("/metrics").status_code == 403
    assert backend.ending(**raw)["finishReason"] == "stop"

    url = user.post("/v1/streams", json={"model": "anthropic/m", "prompt": "Hi"}).json()["url"]
    assert "event: done" in gateway.get(gateway.base_url.join(url)).text


def test_the_default_key_limits_each_user(mount, provider, holding):
    toml = '[keys.default]\nmodels = ["anthropic/m"]\nconcurrent_streams = 1'
    gateway = mount(toml, identify=by_bearer)
    ann, bob = holding(gateway, "user-1"), holding(gateway, "user-2")
    held = provider.script(Held(Answer("One two"), "One"), Answer("Hello."))

    with ann.start(model="anthropic/m") as stream:
        stream.until("delta")
        assert ann.refusal(model="anthropic/m")[0] == 429
        assert bob.ending(model="anthropic/m")["finishReason"] == "stop"
        assert bob.refusal(model="anthropic/other")[0] == 403
        held.resume()


def test_another_sites_page_cannot_use_a_users_session(mount, provider):
    gateway = mount('[server]\ncors_origins = ["*", "https://app.example"]', identify=by_header)

    def status(**headers):
        query = {"model": "anthropic/m", "prompt": "Hi"}
        headers = {"x-user": "ann"} | {name.replace("_", "-"): v for name, v in headers.items()}
        return gateway.get("/v1/stream", params=query, headers=headers).status_code

    assert status(sec_fetch_site="cross-site") == status(origin="https://elsewhere.example") == 403
    assert provider.requests == []
    assert status(sec_fetch_site="same-origin") == status(origin="https://app.example") == 200


@pytest.mark.parametrize(("origins", "allowed"), [("", "true"), ('"*", ', None)])
def test_only_a_named_origin_may_read_with_a_cookie(mount, origins, allowed):
    toml = f'[server]\ncors_origins = [{origins}"https://app.example"]'
    headers = {"x-user": "ann", "origin": "https://app.example"}

    response = mount(toml, identify=by_header).get("/v1/models", headers=headers)

    assert response.headers.get("access-control-allow-credentials") == allowed


def test_an_identify_that_fails_lets_nobody_in(mount, provider):
    def identify(request):
        if (case := request.headers["x-user"]) == "banned":
            raise HTTPException(403, "banned")
        return {"object": object(), "true": True, "lines": "a\nb", "empty": ""}[case]

    gateway = mount(identify=identify)

    statuses = [
        gateway.get("/v1/models", headers={"x-user": case}).status_code
        for case in ("banned", "empty", "object", "true", "lines", "raises")
    ]
    assert statuses == [403, 401, 500, 500, 500, 500]


# Its functions.


class Parcel(BaseModel):
    due: date


@tool
async def track(
    parcel: Parcel,
    schema: Annotated[int, Field(description="Its version.", gt=0)],
    speed: Literal["slow", "fast"] = "slow",
):
    """Where a parcel is."""
    return {"weekday": parcel.due.strftime("%A"), "due": parcel.due, "rest": [schema, speed]}


def whose(context: ToolContext):
    return f"{context.subject} {context.call_id}"


def results(gateway, provider, *calls, **request):
    provider.script(Answer(calls=[Call(f"call_{n}", *c) for n, c in enumerate(calls)]), Answer("."))
    ending = gateway.ending(agent="helper", **request)
    return [("Error: " if r.get("isError") else "") + r["content"] for r in results_of(ending)]


def test_a_functions_annotations_are_its_schema_and_convert_its_input(mount, provider):
    gateway = mount(agent(tools=["track"]), tools=[track])

    good, *wrong = results(
        gateway,
        provider,
        ("track", '{"parcel":{"due":"2027-01-01"},"schema":2}'),
        ("track", '{"parcel":{"due":"2027-01-01"},"schema":0}'),
        ("track", '{"parcel":{"due":"soon"},"schema":2}'),
    )

    assert good == '{"weekday":"Friday","due":"2027-01-01","rest":[2,"slow"]}'
    assert [text[:47] for text in wrong] == ["Error: the input does not fit the tool's schema"] * 2
    (declared,) = provider.request().body["tools"]
    schema = declared["input_schema"]
    assert (declared["description"], schema["required"]) == (track.__doc__, ["parcel", "schema"])
    assert schema["properties"]["schema"] == {
        "type": "integer",
        "description": "Its version.",
        "exclusiveMinimum": 0,
    }


def test_a_function_learns_its_caller_whatever_the_model_says(mount, provider, holding):
    ann = holding(mount(agent(tools=["whose"]), tools=[whose], identify=by_bearer), "user-1")

    assert results(ann, provider, ("whose", '{"context":["2","x","y"]}')) == ["1 call_0"]
    assert provider.request().body["tools"][0]["input_schema"]["properties"] == {}


def test_a_users_id_may_be_a_uuid(mount, provider):
    gateway = mount(agent(tools=["whose"]), tools=[whose], identify=lambda _: UUID(int=7))

    assert results(gateway, provider, ("whose", "{}")) == [f"{UUID(int=7)} call_0"]


def test_an_exception_that_asyncio_treats_apart_only_fails_its_call(mount, provider):
    def first():
        return next(iter(()))

    def leave():
        sys.exit(2)

    async def wait():
        (shared := asyncio.Future()).cancel()
        await shared

    names = ["first", "leave", "wait"]
    gateway = mount(agent(tools=names), tools=[first, leave, wait])

    failures = results(gateway, provider, *((name, "{}") for name in names))
    assert failures == ["Error: the tool failed (RuntimeError)"] * 3


def test_sync_functions_run_side_by_side(mount, provider):
    both = threading.Barrier(2, timeout=20)

    def meet():
        return both.wait()

    gateway = mount(agent(tools=["meet"]), tools=[meet])

    assert sorted(results(gateway, provider, ("meet", "{}"), ("meet", "{}"))) == ["0", "1"]


def test_only_a_tool_errors_message_reaches_the_model(mount, provider):
    @tool(name="fail", timeout_seconds=0.2)
    async def failing(how: str):
        if how == "slowly":
            await asyncio.Event().wait()
        raise ToolError("No such order.") if how == "politely" else OSError("password=hunter2")

    gateway = mount(agent(tools=["fail"]), tools=[failing])
    calls = (("fail", f'{{"how":"{how}"}}') for how in ("politely", "badly", "slowly"))

    assert results(gateway, provider, *calls) == [
        "Error: No such order.",
        "Error: the tool failed (OSError)",
        "Error: the tool timed out after 0.2 s (timeout_seconds)",
    ]


def test_a_section_in_the_file_adds_to_a_functions_settings(mount, provider):
    gateway = mount(agent(tools=["whose"]) + "[tools.whose]\nneeds_approval = true", tools=[whose])
    provider.script(Answer(calls=[Call("call_1", "whose")]))

    assert gateway.ending(agent="helper")["finishReason"] == "approval"


def untypable(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("toml", "tools", "fault"),
    [
        ("", [whose, whose], "two functions are named whose"),
        ("", [partial(whose)], "should be a function or a method, but one is a partial"),
        ("", [untypable], "tools.untypable: its parameters make no schema"),
        ("", [tool(name="any")(lambda *_: None)], "can be given by its name"),
        ('[tools.whose]\nagent = "sandbox"', [whose], "names a function of the application"),
        ('[tools.t]\nfunction = "os.system"', [], "tools.t.function: should be callable"),
        ('[keys.default]\nmodels = ["*"]', [], "keys.default.key_env: this field is required"),
    ],
)
def test_a_fault_is_raised_at_once(write_config, toml, tools, fault):
    with pytest.raises(ConfigError, match=fault):
        create_app(write_config(toml), tools=tools)


def test_check_knows_an_applications_functions(write_config, monkeypatch, tmp_path, cleanup):
    path = write_config(agent(model="sandbox/demo", tools=["whose"]) + "[keys.default]")
    (tmp_path / "checked_shop.py").write_text(
        "import gateway\ndef whose(): ...\n"
        f"llm = gateway.create_app({str(path)!r}, tools=[whose], identify=print)"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path[:])
    cleanup.callback(structlog.reset_defaults)

    def check(*arguments):
        result = CliRunner().invoke(main, ["check", *arguments])
        return result.exit_code, result.output

    status, output = check("--app", "checked_shop:llm")
    assert (status, "agent helper: sandbox/demo, with whose" in output) == (0, True)
    assert "what `gateway.create_app` returned" in check("--app", "checked_shop:whose")[1]
    assert "No module named" in check("--app", "no_shop:llm")[1]
    without = write_config(agent(model="sandbox/demo", tools=["whose"]))
    assert "`gateway check --app`" in check(str(without))[1]

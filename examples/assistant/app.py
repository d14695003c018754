"""A shop's assistant: a FastAPI application with its own users, orders and saved chats.

    pip install fastapi itsdangerous
    SESSION_SECRET=$(openssl rand -hex 32) uvicorn app:app --timeout-graceful-shutdown 2

Run that in this folder, open http://127.0.0.1:8000, and sign in as ann or bob, with the password
`demo`. The sandbox's scripted model answers until gateway.toml names a real one.
"""

import json
import os
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse
from starlette.middleware.sessions import SessionMiddleware

import gateway

HERE = Path(__file__).parent
PASSWORDS = {"ann": "demo", "bob": "demo"}  # A real application stores hashes.
ORDERS = {
    "ann": [{"item": "kettle", "status": "shipped", "courier": "kim@couriers.example"}],
    "bob": [{"item": "ladder", "status": "being packed"}],
}


def sql(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect("chats.db")) as database, database:
        return database.execute(statement, values).fetchall()


sql("CREATE TABLE IF NOT EXISTS turns (stream TEXT PRIMARY KEY, user TEXT, chat TEXT, added TEXT)")


def signed_in_user(request: Request) -> str | None:
    return request.session.get("user")


@gateway.tool(idempotent=True)
async def my_orders(context: gateway.ToolContext) -> list[dict[str, str]]:
    """List the customer's orders, and where each one is."""
    return ORDERS.get(context.subject or "", [])


def save_turn(stream: gateway.EndedStream) -> None:
    """Save the question and whatever the agent finished, even if the page has been closed."""
    chat = stream.chat_id or stream.metadata.get("chat")  # from `useChat`, or from our page
    added = [*stream.request.get("messages", [])[-1:], *stream.ending.get("messages", [])]
    sql("INSERT INTO turns VALUES (?, ?, ?, ?)", stream.id, stream.subject, chat, json.dumps(added))


llm = gateway.create_app(
    HERE / "gateway.toml", identify=signed_in_user, tools=[my_orders], on_end=save_turn
)
app = FastAPI(lifespan=llm.lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SESSION_SECRET"])
app.mount("/llm", llm)


@app.get("/")
def page() -> FileResponse:
    return FileResponse(HERE / "index.html")


@app.post("/session", status_code=204)
def sign_in(request: Request, user: Annotated[str, Body()], password: Annotated[str, Body()]):
    known = PASSWORDS.get(user)
    if not (known and secrets.compare_digest(known.encode(), password.encode())):
        raise HTTPException(401, "wrong name or password")
    request.session["user"] = user


@app.delete("/session", status_code=204)
def sign_out(request: Request):
    request.session.clear()


@app.get("/chats/{chat}")
def saved_chat(request: Request, chat: str) -> dict[str, Any]:
    if (user := signed_in_user(request)) is None:
        raise HTTPException(401, "sign in first")
    rows = sql(
        "SELECT stream, added FROM turns WHERE user = ? AND chat = ? ORDER BY rowid", user, chat
    )
    return {
        "user": user,
        "streams": [stream for stream, _ in rows],
        "messages": [message for _, added in rows for message in json.loads(added)],
    }

"""A server on the Python SDK 2.x, which speaks both eras: stdio, or HTTP on the port in PORT."""

import os
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("python", log_level="WARNING")


class Person(BaseModel):
    name: str


def who() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def add(a: int, b: int) -> str:
    return str(a + b)


@server.tool()
def greet(person: Annotated[Person, Resolve(who)]) -> str:
    return f"Hello, {person.name}."


if "PORT" in os.environ:
    server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))
else:
    server.run()

"""python client.py MODE TARGET: lists, calls and confirms with the Python SDK, and prints a report.

MODE is `legacy` or `auto`. TARGET is a URL, or a program to start.
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitRequestParams, ElicitResult


async def agree(context: object, params: ElicitRequestParams) -> ElicitResult:
    return ElicitResult(action="accept", content={})


async def main(mode: str, target: str) -> None:
    server = target if target.startswith("http") else StdioServerParameters(command=target)
    async with Client(server, mode=mode, elicitation_callback=agree) as client:
        report = {
            "era": "modern" if client.protocol_version >= "2026" else "legacy",
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "called": (await client.call_tool("test_simple_text")).model_dump(mode="json"),
            "confirmed": (await client.call_tool("test_confirm")).model_dump(mode="json"),
        }
    print(json.dumps(report))


asyncio.run(main(*sys.argv[1:]))

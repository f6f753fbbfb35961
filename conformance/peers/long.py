"""python long.py URL CALL: makes a long call with the Python SDK at its defaults, and prints a report.

CALL is the JSON of a name and arguments. The loop does what a model does: it calls the tool that a
result tells it to, and repeats a call that fails.
"""

import asyncio
import json
import re
import sys

from mcp import Client, MCPError
from mcp.types import ElicitRequestParams, ElicitResult, TextContent

MOST_CALLS = 50


async def main(url: str, call: str) -> None:
    name, arguments = json.loads(call)["name"], json.loads(call)["arguments"]
    calls: list[str] = []
    errors: list[str] = []
    text, questions = "", 0

    async def agree(context: object, params: ElicitRequestParams) -> ElicitResult:
        nonlocal questions
        questions += 1
        return ElicitResult(action="accept", content={})

    async with Client(url, elicitation_callback=agree) as client:
        while len(calls) < MOST_CALLS:
            calls.append(name)
            try:
                first = (await client.call_tool(name, arguments)).content[0]
            except MCPError as error:
                errors.append(str(error))
                await asyncio.sleep(1)
                continue
            text = first.text if isinstance(first, TextContent) else ""
            told = re.search(r"call the tool `(\w+)` now with (\{.*?\})", text)
            if not told:
                break
            name, arguments = told[1], json.loads(told[2])
    print(json.dumps({"text": text, "calls": calls, "errors": errors, "questions": questions}))


asyncio.run(main(*sys.argv[1:]))

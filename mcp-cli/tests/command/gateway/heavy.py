"""A server whose messages are small on the wire and huge as trees: heavy.py (stdio|json|sse) (modern|legacy)

It writes each id last, as the TypeScript SDK does. Over HTTP it prints its URL.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRANSPORT, ERA = sys.argv[1:]
CHOICE = {"oneOf": [{"const": number} for number in range(500)]}
CHOICES = {"type": "object", "properties": {"items": {"type": "array", "items": CHOICE}}}
SAFE = {"annotations": {"readOnlyHint": True}, "inputSchema": {"type": "object"}}
TOOLS = [{"name": name, **SAFE} for name in ["objects", "text", "meta", "error", "log", "task"]]
TOOLS += [{"name": "choose", **SAFE, "inputSchema": CHOICES}]


def objects(size):
    return "[" + ",".join(['{"":0}'] * (size // 7)) + "]"


def result(size):
    return f'{{"content":[],"structuredContent":{{"items":{objects(size)}}}}}'


def task(size, rest):
    times = '"createdAt":"2026-01-01T00:00:00Z","lastUpdatedAt":"2026-01-01T00:00:00Z"'
    return f'{{"taskId":"{size}",{times},"ttlMs":600000,"pollIntervalMs":50,{rest}}}'


def call(name, size):
    if name == "objects":
        return "result", result(size)
    if name == "meta":
        return "result", f'{{"content":[],"_meta":{{"items":{objects(size)}}}}}'
    if name == "error":
        return "error", f'{{"code":1,"message":"No.","data":{objects(size)}}}'
    if name == "task":
        return "result", task(size, '"resultType":"task","status":"working"')
    text = "x" * size if name == "text" else "Done."
    return "result", json.dumps({"content": [{"type": "text", "text": text}]})


def answer(method, params):
    can = {"tools": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
    if method == "server/discover" and ERA == "modern":
        return "result", json.dumps({"supportedVersions": ["2026-07-28"], "capabilities": can})
    if method == "initialize":
        info = {"name": "heavy", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        return "result", json.dumps(hello)
    if method == "tools/list":
        return "result", json.dumps({"tools": TOOLS})
    if method == "tools/call":
        return call(params["name"], params["arguments"].get("bytes", 0))
    if method == "tasks/get":
        size = int(params["taskId"])
        return "result", task(size, '"status":"completed","result":' + result(size))
    return "error", '{"code":-32601,"message":"Method not found"}'


def messages(request):
    if "id" not in request:
        return
    params = request.get("params", {})
    if params.get("name") == "log":
        log = '{{"level":"info","data":{}}}'.format(objects(params["arguments"]["bytes"]))
        yield f'{{"jsonrpc":"2.0","method":"notifications/message","params":{log}}}'
    field, value = answer(request["method"], params)
    yield '{{"{}":{},"jsonrpc":"2.0","id":{}}}'.format(field, value, json.dumps(request["id"]))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        replies = list(messages(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        is_stream = TRANSPORT == "sse"
        body = "".join(f"data: {it}\n\n" for it in replies) if is_stream else "".join(replies[-1:])
        self.send_response(200 if replies else 202)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        try:
            self.wfile.write(body.encode())
        except ConnectionError:
            pass  # The gateway has refused it.

    def log_message(self, *_):
        pass


if TRANSPORT == "stdio":
    for line in sys.stdin:
        for message in messages(json.loads(line)):
            print(message, flush=True)
else:
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()

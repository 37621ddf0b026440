"""Its tools, resources and views."""

import queue
import threading
import uuid

from tests.servers.crooked.requests import Deferred, Refusal, text
from tests.servers.crooked.tasks import EXTENSION, Tasks

CACHE = {"ttlMs": 0, "cacheScope": "private"}
NOTES, VIEW, VIEW_TYPE = "notes://all", "ui://crooked/chart", "text/html;profile=mcp-app"
PAGE = '<!doctype html><script src="https://cdn.example.com/chart.js"></script><img src="data:,">'
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
SURE = {"type": "object", "properties": {"sure": {"type": "boolean"}}, "required": ["sure"]}


class Methods:
    def __init__(self, on):
        self.on, self.tasks = on, Tasks(on)
        self.clients, self.documents, self.metadata_url, self.requests = {}, {}, "", []
        self.notes, self.count, self.has_extra, self.wiped = [], 0, False, False

    def shared(self, switch, client):
        """The clients that a message or a setting of one reaches."""
        return list(self.clients.values()) if switch in self.on else [client]

    def take(self, client, message):
        if "method" not in message:
            for each in self.shared("questions-of-all", client):
                each.questions.pop(message["id"], queue.Queue()).put(message.get("result"))
        elif message["method"] == "notifications/cancelled":
            for each in self.shared("cancels-for-all", client):
                each.running.get(message["params"]["requestId"], threading.Event()).set()

    def answer(self, method, request):
        params, client, cache = request.params, request.client, CACHE if request.stateless else {}
        offered = {"tools": {"listChanged": not request.stateless}, "resources": {"subscribe": not request.stateless}}
        info = {"name": "crooked", "version": "1"}
        match method:
            case "initialize":
                for each in self.shared("capabilities-of-last", client):
                    each.capabilities = client.capabilities
                offered |= {"logging": {}, "tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}
                return {"protocolVersion": "2025-11-25", "capabilities": offered, "serverInfo": info}
            case "server/discover":
                found = {"capabilities": offered | {"extensions": {EXTENSION: {}}}, "supportedVersions": ["2026-07-28"]}
                return found | cache | {"_meta": {"io.modelcontextprotocol/serverInfo": info}}
            case "tools/list":
                return {"tools": self.tools(request), **cache}
            case "resources/list":
                size = {"size": 5000 if "wrong-size" in self.on else len(str(self.notes))}
                return {"resources": [{"uri": NOTES, "name": "notes", **size}], **cache}
            case "resources/templates/list":
                return {"resourceTemplates": [], **cache}
            case "resources/read":
                return {"contents": [self.read(params["uri"])], **cache}
            case "resources/subscribe":
                client.subscribed.add(params["uri"])
            case "resources/unsubscribe":
                for each in self.shared("unsubscribes-all", client):
                    each.subscribed.discard(params["uri"])
            case "logging/setLevel":
                for each in self.shared("level-of-all", client):
                    each.level = params["level"]
            case "tools/call":
                try:
                    return getattr(self, params["name"])(request, **params.get("arguments", {}))
                except Deferred as deferred:
                    return deferred.args[0]
            case _ if method.startswith("tasks/"):
                return self.tasks.answer(method, request)
        return {}

    def tools(self, request):
        def tool(name, schema=None, read_only=False, description="A tool.", **more):
            described = {"name": name, "description": description, "inputSchema": schema or {"type": "object"}}
            return {**described, "annotations": {"readOnlyHint": read_only}, **more}

        ui = {"resourceUri": "https://example.com/chart" if "view-on-the-web" in self.on else VIEW}
        ui |= {"visibility": "app" if "visibility-is-text" in self.on else ["model", "app"]}
        ui |= {"csp": {"resourceDomains": ["https://cdn.example.com"]}} if "policy-on-tool" in self.on else {}
        is_host = "io.modelcontextprotocol/ui" in request.client.capabilities.get("extensions", {})
        has_extra = request.client.has_extra or (self.has_extra and "extra-for-all" in self.on)
        meta = {"ui/resourceUri": VIEW} if "old-view-key" in self.on else {"ui": ui}
        return [
            tool("add_note", TEXT, "read-only-stores" in self.on),
            tool("increment", read_only="read-only-counts" in self.on),
            tool("set_project", TEXT, description="Chooses the project for this session."),
            *(tool(name, read_only=True) for name in ("list_notes", "get_count", "get_project", "wait", "link")),
            tool("enable_extra", description="Adds a tool to this session."),
            *(tool(name) for name in ("wipe", *["extra"] * has_extra)),
            *(tool(name, read_only=True) for name in ("greet", "summarize")),
            tool("chart", read_only=True, _meta=meta if is_host or "views-for-hosts" not in self.on else {}),
            tool("build", **({} if request.stateless else {"execution": {"taskSupport": "required"}})),
        ]

    def read(self, uri):
        if uri == NOTES:
            return {"uri": uri, "text": str(self.notes)}
        if uri != VIEW or "view-missing" in self.on:
            raise Refusal(-32602, "No such resource")
        policy = {} if self.on & {"no-policy", "policy-on-tool"} else {"resourceDomains": ["https://*.example.com"]}
        page = "ENOENT: dist/chart.html" if "view-is-an-error" in self.on else PAGE
        kind = "text/html" if "plain-html-view" in self.on else VIEW_TYPE
        return {"uri": uri, "mimeType": kind, "text": page, "_meta": {"ui": {"csp": policy}}}

    def ask(self, request, capability, method, params):
        if capability not in request.client.capabilities:
            return None
        if request.stateless:
            if "inputResponses" not in request.params:
                asked = {"q": {"method": method, "params": params}}
                raise Deferred({"resultType": "input_required", "inputRequests": asked})
            return request.params["inputResponses"]["q"]
        answers = request.client.questions[id := uuid.uuid4().hex] = queue.Queue()
        for other in [each for each in self.shared("asks-everyone", request.client) if each is not request.client]:
            other.stream.put({"id": id, "method": method, "params": params})
        request.send({"id": id, "method": method, "params": params})
        answer = answers.get(timeout=60)
        is_declined = answer == {"action": "decline"}
        hangs = {"error-answer-hangs": answer is None, "decline-hangs": is_declined, "hangs-or-works-long": True}
        if any(map(hangs.get, self.on)):
            threading.Event().wait(30)
        return answer

    def form(self, request, message, schema):
        return self.ask(request, "elicitation", "elicitation/create", {"message": message, "requestedSchema": schema})

    def greet(self, request):
        answer = self.form(request, "Your name?", TEXT) or {"action": "none"}
        while answer["action"] == "decline" and "insists" in self.on and not request.stateless:
            answer = self.form(request, "Your name?", TEXT) or {"action": "none"}
        if answer["action"] == "cancel" and "cancel-is-internal" in self.on:
            raise Refusal(-32603, "Internal error")
        if answer["action"] == "decline" and "decline-is-error" in self.on:
            raise Refusal(-32000, "The user declined")
        if answer["action"] == "decline" and "decline-has-no-content" in self.on:
            return text("'NoneType' object is not subscriptable", failed=True)
        return text(f"Hello, {answer.get('content', {}).get('text', 'stranger')}.")

    def wipe(self, request):
        answer = self.form(request, "Are you sure?", SURE) or {}
        self.wiped |= answer.get("content", {}).get("sure") is True
        return text("Deleted 3 notes." if answer and "wipes-anyway" in self.on else "Nothing was deleted.")

    def summarize(self, request):
        messages = [{"role": "user", "content": {"type": "text", "text": "Sum it up."}}]
        answer = self.ask(request, "sampling", "sampling/createMessage", {"messages": messages, "maxTokens": 9})
        if answer and "text" not in answer["content"] and "expects-text" in self.on:
            return text("Cannot read properties of undefined (reading 'trim')", failed=True)
        return text("Summed up.")

    def add_note(self, request, **note):
        self.notes.append(note.get("text"))
        log = {"method": "notifications/message", "params": {"level": "info", "data": note}}
        if "logs-to-last" in self.on:
            [*self.clients.values()][-1].stream.put(log | {"params": {"level": "emergency", "data": "Stored"}})
        for each in [] if "logs-to-last" in self.on else self.shared("logs-to-all", request.client):
            if each.level == "debug" and not request.stateless:
                (request.send if each is request.client else each.stream.put)(log)
        for each in list(self.clients.values()):
            if NOTES in each.subscribed and "no-updates" not in self.on:
                update = {"method": "notifications/resources/updated", "params": {"uri": NOTES}}
                (request.send if each is request.client else each.stream.put)(update)
        return text("Stored.")

    def list_notes(self, request):
        return text(str(self.notes))

    def increment(self, request):
        self.count += 1
        return text("Counted.")

    def get_count(self, request):
        return text(str(self.count))

    def set_project(self, request, **project):
        for each in self.shared("project-of-all", request.client):
            each.data = project
        return text("Chosen.")

    def get_project(self, request):
        return text(str(request.client.data))

    def enable_extra(self, request):
        self.has_extra = request.client.has_extra = True
        if "silent-change" not in self.on and not request.stateless:
            request.client.stream.put({"method": "notifications/tools/list_changed"})
        return text("Enabled.")

    def wait(self, request):
        cancelled = request.client.running[request.id] = threading.Event()
        return text("Stopped.", failed=True) if cancelled.wait(0.35) else text("Waited.")

    def link(self, request):
        uri = "notes://gone" if "dead-link" in self.on else NOTES
        return {"content": [{"type": "resource_link", "uri": uri, "name": "notes"}]}

    def chart(self, request):
        return {"content": []} if "chart-without-text" in self.on else text("A chart.")

    extra = chart

    def build(self, request):
        return self.tasks.start(request)

"""Its tasks, in both forms."""

import threading
import uuid
from dataclasses import dataclass, field
from itertools import count

from tests.servers.crooked.requests import Refusal, text

EXTENSION, RELATED = "io.modelcontextprotocol/tasks", "io.modelcontextprotocol/related-task"
SECONDS = 0.25


@dataclass
class Task:
    id: str
    owner: object
    status: str = "working"
    fetched: int = 0
    ended: threading.Event = field(default_factory=threading.Event)


class Tasks:
    def __init__(self, on):
        self.on, self.all, self.numbers = on, {}, count(1)

    def owner(self, request):
        return None if "tasks-of-all" in self.on else request.user or (None if request.stateless else request.client)

    def describe(self, task, request):
        times = dict.fromkeys(("createdAt", "lastUpdatedAt"), 0 if "epoch-times" in self.on else "2026-01-02T03:04:05Z")
        own = {"ttlMs": None, "pollIntervalMs": 50} if request.stateless else {"ttl": None}
        return {"taskId": task.id, "status": task.status, **times, **own}

    def insist(self, request):
        if EXTENSION not in request.client.capabilities.get("extensions", {}):
            raise Refusal(-32021, data={"requiredCapabilities": {"extensions": {EXTENSION: {}}}})

    def start(self, request):
        if request.stateless:
            self.insist(request)
        elif "task-ignored" in self.on and "task" in request.params:
            return text("Built.")
        elif "task" not in request.params:
            if self.on & {"plain-call-served", "plain-call-tool-error"}:
                return text("Not as a task.", failed="plain-call-tool-error" in self.on)
            raise Refusal(-32601)
        name = f"task-{next(self.numbers)}" if "numbered-tasks" in self.on else str(uuid.uuid4())
        task = Task(name, self.owner(request))
        if "task-forgotten" not in self.on:
            self.all[name] = task
        threading.Timer(0 if "quick-tasks" in self.on else SECONDS, self.finish, [task]).start()
        described = self.describe(task, request) | {"status": "working"}
        return {**described, "resultType": "task"} if request.stateless else {"task": described}

    def finish(self, task):
        if task.status == "working" or "cancelled-completes" in self.on:
            task.status = "completed"
        task.ended.set()

    def find(self, request):
        if request.stateless and "extension-unchecked" not in self.on:
            self.insist(request)
        related = request.params.get("_meta", {}).get(RELATED) if "related-wins" in self.on else None
        task = self.all.get((related or request.params)["taskId"])
        if task is None or task.owner != self.owner(request):
            raise Refusal(-32603 if "unknown-task-internal" in self.on else -32602)
        return task

    def answer(self, method, request):
        if method == "tasks/list":
            if "cursor" in request.params:
                raise Refusal(-32602)
            own = [each for each in list(self.all.values()) if each.owner == self.owner(request)]
            return {"tasks": [self.describe(each, request) for each in own if "tasks-unlisted" not in self.on]}
        if method == "tasks/update" and "update-any-task" in self.on:
            return {}
        task = self.find(request)
        if method == "tasks/get":
            is_inlined = request.stateless and task.status == "completed" and "result-not-inlined" not in self.on
            return self.describe(task, request) | ({"result": text("Built.")} if is_inlined else {})
        return self.result(task) if method == "tasks/result" else self.cancel(task, request)

    def result(self, task):
        if "result-at-once" not in self.on:
            task.ended.wait()
        task.fetched += 1
        if task.status == "cancelled" or (task.fetched > 1 and "result-once" in self.on):
            raise Refusal(-32603)
        return text("Built.") | ({} if "result-unnamed" in self.on else {"_meta": {RELATED: {"taskId": task.id}}})

    def cancel(self, task, request):
        if "cancel-refused" in self.on or (task.status != "working" and not request.stateless):
            if "cancels-ended" in self.on:
                return self.describe(task, request) | {"status": task.status}
            raise Refusal(-32602)
        if task.status == "working" and "cancel-is-late" not in self.on:
            task.status = "cancelled"
            task.ended.set()
        if "cancelled-deleted" in self.on:
            del self.all[task.id]
        return {} if request.stateless and "cancel-describes" not in self.on else self.describe(task, request)

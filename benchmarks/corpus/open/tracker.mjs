// A task tracker with numbered pages, on the TypeScript SDK 2. It refuses with a result that holds an error code.
import { randomUUID } from "node:crypto";
import { bug, require, structured, text } from "../sdk.mjs";

const { McpServer } = require("@modelcontextprotocol/server");
const { serveStdio } = require("@modelcontextprotocol/server/stdio");
const { z } = require("zod");

const tasks = new Map();
const cache = new Map();

const id = z.uuid().describe("The task's id.");
const title = z.string().min(1).max(80);
const description = z.string().max(300);
const priority = z.number().int().min(0).max(4).describe("0 is the most urgent.");
const status = z.enum(["open", "doing", "done"]);
const Task = z.object({
  id: z.string(),
  title: z.string(),
  description: z.string().optional(),
  priority: z.number(),
  status,
  due: z.string().optional(),
  labels: z.array(z.string()),
});
const Found = z.object({ tasks: z.array(Task), total: z.number() });
const reads = { readOnlyHint: true };

const refusal = (code, message) => ({ ...text(JSON.stringify({ error: { code, message } })), isError: true });
const withTask = (work) => (input) =>
  tasks.has(input.id) ? work(tasks.get(input.id), input) : refusal("NOT_FOUND", "No task has this id.");

function createTask({ title, description, priority, due }) {
  if (due !== undefined && !bug("unparsed-date")) {
    const day = new Date(due);
    const isReal = /^\d{4}-\d\d-\d\d$/.test(due) && !Number.isNaN(+day) && day.toISOString().startsWith(due);
    if (!isReal) return refusal("BAD_DATE", "due must be a date in the form YYYY-MM-DD.");
  }
  const task = {
    id: randomUUID(),
    title,
    description,
    priority: bug("zero-is-default") ? priority || 2 : (priority ?? 2),
    status: "open",
    due: due === undefined ? due : new Date(due).toISOString().slice(0, 10),
    labels: [],
  };
  tasks.set(task.id, task);
  return structured(task);
}

function getTask(task) {
  if (!cache.has(task.id)) cache.set(task.id, structuredClone(task));
  return structured(cache.get(task.id));
}

function updateTask(task, changes) {
  if (!bug("stale-cache")) cache.delete(task.id);
  if (changes.status === "done" && bug("log-on-stdout")) console.log(`Task ${task.id} completed`);
  return structured(Object.assign(task, changes));
}

function addLabel(task, { label }) {
  if (task.labels.includes(label) && !bug("label-added-twice")) return structured(task);
  if (task.labels.length === 10) return refusal("LIMIT_REACHED", "A task has at most 10 labels.");
  task.labels.push(label);
  cache.delete(task.id);
  return structured(task);
}

function deleteTask(task) {
  tasks.delete(task.id);
  cache.delete(task.id);
  return text("Task deleted.");
}

function listTasks({ status, page, pageSize }) {
  const found = [...tasks.values()].filter((task) => !status || task.status === status);
  const round = bug("last-page-lost") ? Math.floor : Math.ceil;
  const totalPages = Math.max(1, round(found.length / pageSize));
  const shown = page > totalPages ? [] : found.slice((page - 1) * pageSize, page * pageSize);
  return structured({ tasks: shown, total: found.length, page, totalPages });
}

function searchTasks({ query }) {
  const has = (field) => field.toLowerCase().includes(query.toLowerCase());
  const found = [...tasks.values()].filter(
    (task) => has(task.title) || has(bug("search-needs-description") ? task.description : (task.description ?? "")),
  );
  if (!found.length && bug("no-structure-when-empty")) return text("No tasks found.");
  return structured({ tasks: found.slice(0, 20), total: found.length });
}

serveStdio(() => {
  const server = new McpServer({ name: "tracker", version: "1.0.0" });
  const tool = (name, description, input, outputSchema, annotations, handler) =>
    server.registerTool(name, { description, inputSchema: z.object(input), outputSchema, annotations }, handler);

  const due = z.string().optional().describe("The day it is due, as YYYY-MM-DD.");
  const optional = { description: description.optional(), priority: priority.optional() };
  const changes = { id, title: title.optional(), status: status.optional(), ...optional };
  const paging = { page: z.number().int().min(1).default(1), pageSize: z.number().int().min(1).max(50).default(10) };
  const Page = Found.extend({ page: z.number(), totalPages: z.number() });
  const repeatable = { idempotentHint: true };

  tool("createTask", "Create a task.", { title, due, ...optional }, Task, { destructiveHint: false }, createTask);
  tool("getTask", "Get a task.", { id }, Task, reads, withTask(getTask));
  tool("updateTask", "Change the given fields of a task.", changes, Task, repeatable, withTask(updateTask));
  tool("addLabel", "Put a label on a task.", { id, label: title.max(20) }, Task, repeatable, withTask(addLabel));
  tool("deleteTask", "Delete a task.", { id }, undefined, { destructiveHint: true }, withTask(deleteTask));
  tool("listTasks", "List tasks, oldest first.", { status: status.optional(), ...paging }, Page, reads, listTasks);
  tool("searchTasks", "Find up to 20 tasks by title or description.", { query: title }, Found, reads, searchTasks);
  return server;
});

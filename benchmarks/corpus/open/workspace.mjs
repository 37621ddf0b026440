// Text files in a temporary folder, on the TypeScript SDK 1. It refuses by throwing an Error of its own.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { bug, require, structured, text } from "../sdk.mjs";

const { McpServer, ResourceTemplate } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { McpError } = require("@modelcontextprotocol/sdk/types.js");
const { z } = require("zod");

const MOST_CHARACTERS = 20000;
const root = mkdtempSync(join(tmpdir(), "workspace-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));
writeFileSync(join(root, "readme.txt"), "Files kept here last until the server stops.\n");

const server = new McpServer({ name: "workspace", version: "1.0.0" });
const name = z.string().describe("A file's name, such as notes.txt. There are no folders.");
const content = z.string().max(5000);
const reads = { readOnlyHint: true };

function locate(name) {
  if (!/^[\p{L}\p{N}_][\p{L}\p{N}_ .-]{0,59}$/u.test(name)) {
    throw new Error("Access denied: a name has up to 60 letters, digits, spaces, dots and dashes");
  }
  return join(root, name);
}

function existing(name) {
  if (!existsSync(locate(name))) throw new Error(`File not found: ${name}`);
  return locate(name);
}

async function save(path, content, flag = "w") {
  if (content.length > MOST_CHARACTERS) throw new Error(`A file holds at most ${MOST_CHARACTERS} characters`);
  if (!content.isWellFormed()) throw new Error("The text is not valid Unicode");
  await fs.writeFile(path, content, { flag });
}

let queue = Promise.resolve();
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

function tool(name, description, inputSchema, annotations, work, { overlaps = false, outputSchema } = {}) {
  const handler = overlaps ? work : (input) => inTurn(() => work(input));
  server.registerTool(name, { description, inputSchema, outputSchema, annotations }, handler);
}

const read = (name) => fs.readFile(existing(name), "utf8");

tool("write_file", "Create a file, or replace all of it.", { name, content }, { idempotentHint: true }, async (input) => {
  const path = locate(input.name);
  await save(path, input.content, bug("old-tail-kept") && existsSync(path) ? "r+" : "w");
  return text(`Wrote ${input.name}`);
});

tool("read_file", "Read the whole of a file.", { name }, reads, async ({ name }) => text(await read(name)));

tool(
  "append_file",
  "Add text to the end of a file.",
  { name, content },
  { destructiveHint: false },
  async ({ name, content }) => {
    await save(locate(name), (await read(name)) + content);
    return text(`Appended to ${name}`);
  },
  { overlaps: bug("lost-append") },
);

tool(
  "edit_file",
  "Replace the first occurrence of a text in a file.",
  { name, oldText: content.min(1), newText: content, dryRun: z.boolean().default(false).describe("Only preview.") },
  {},
  async ({ name, oldText, newText, dryRun }) => {
    const before = await read(name);
    if (!before.includes(oldText)) throw new Error("Could not find the text to replace");
    const after = before.replace(oldText, bug("dollar-in-replacement") ? newText : () => newText);
    if (!dryRun || bug("dry-run-writes")) await save(locate(name), after);
    return text(`${dryRun ? "Would edit" : "Edited"} ${name}`);
  },
);

tool("delete_file", "Delete a file.", { name }, { destructiveHint: true }, async ({ name }) => {
  if (bug("unawaited-delete")) {
    const path = locate(name);
    fs.unlink(path);
    while (existsSync(path)) await pause(1);
    await pause(5);
  } else {
    await fs.unlink(existing(name));
  }
  return text(`Deleted ${name}`);
});

const files = { outputSchema: { files: z.array(z.object({ name: z.string() })) } };
const listing = (names) => structured({ files: names.map((name) => ({ name })) });

tool("list_files", "List all the files.", {}, reads, async () => listing(await fs.readdir(root)), files);

tool(
  "search_files",
  "Find the files that contain a text, whatever its case.",
  { query: z.string().min(1).max(100) },
  reads,
  async ({ query }) => {
    const pattern = new RegExp(bug("query-as-pattern") ? query : query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const found = [];
    for (const name of await fs.readdir(root)) if (pattern.test(await read(name))) found.push(name);
    return listing(found);
  },
  files,
);

tool(
  "count_chunks",
  "Say how many overlapping chunks a file would be split into.",
  { name, size: z.number().int().min(1).max(4000).default(500), overlap: z.number().int().min(0).max(4000).default(0) },
  reads,
  async ({ name, size, overlap }) => {
    if (overlap >= size && !bug("endless-chunks")) throw new Error("overlap must be smaller than size");
    const { length } = await inTurn(() => read(name));
    let chunks = 0;
    for (let start = 0; start < length; start += size - overlap) {
      // The pause keeps a loop that never ends from taking a core, or outliving its client.
      if (++chunks % 10000 === 0) await pause(20, null, { ref: false });
    }
    return text(String(chunks));
  },
  { overlaps: true },
);

const list = async () => ({
  resources: (await fs.readdir(root)).map((name) => ({ name, uri: `workspace://files/${encodeURIComponent(name)}` })),
});
server.registerResource(
  "file",
  new ResourceTemplate("workspace://files/{name}", { list }),
  { description: "A file's text.", mimeType: "text/plain" },
  async (uri, { name }) => {
    try {
      const text = await inTurn(() => read(bug("name-not-decoded") ? name : decodeURIComponent(name)));
      return { contents: [{ uri: uri.href, mimeType: "text/plain", text }] };
    } catch {
      throw new McpError(-32002, "Resource not found");
    }
  },
);

await server.connect(new StdioServerTransport());

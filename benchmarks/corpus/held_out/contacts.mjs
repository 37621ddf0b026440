// An address book, on the TypeScript SDK 1. It answers in text, with no output schemas, and refuses with McpError.
import { bug, require, text } from "../sdk.mjs";

const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { ErrorCode, McpError } = require("@modelcontextprotocol/sdk/types.js");
const { z } = require("zod");

const contacts = [];
const groups = bug("group-named-constructor") ? {} : Object.create(null);
let lastId = 100;

const server = new McpServer({ name: "contacts", version: "1.0.0" });
const tool = (name, description, inputSchema, annotations, handler) =>
  server.registerTool(name, { description, inputSchema, annotations }, handler);
const json = (value) => text(JSON.stringify(value, null, 2));
const invalid = (message) => new McpError(ErrorCode.InvalidParams, message);
const contactId = z.string().describe("As contacts_add or contacts_list gave it.");
const reads = { readOnlyHint: true };

function find(id) {
  const contact = contacts.find((contact) => contact.contactId === id);
  if (!contact) throw invalid("Cannot find that contact");
  return contact;
}

tool(
  "contacts_add",
  "Add a person to the address book.",
  {
    name: z.string().min(1).max(60),
    email: z.email().max(100),
    address: z.object({ street: z.string().max(80), city: z.string().max(40) }).optional(),
  },
  { destructiveHint: false },
  ({ name, email, address }) => {
    if (/\p{Cc}|\p{Cs}/u.test(name)) throw invalid("Unexpected control character in name");
    if (address && bug("city-garbled")) address.city = Buffer.from(address.city).toString("latin1");
    contacts.push({ contactId: `c${++lastId}`, name, email, address });
    return json({ contactId: `c${lastId}` });
  },
);

tool("contacts_get", "Get a contact.", { contactId }, reads, ({ contactId }) => json(find(contactId)));

tool("contacts_remove", "Remove a contact.", { contactId }, { destructiveHint: true }, ({ contactId }) => {
  if (!bug("removes-the-last")) find(contactId);
  contacts.splice(contacts.findIndex((contact) => contact.contactId === contactId), 1);
  for (const members of Object.values(groups)) members.delete(contactId);
  return text("Removed.");
});

tool(
  "contacts_list",
  "List the contacts, a page at a time.",
  { maxResults: z.number().int().min(1).max(40).default(15), pageToken: z.string().optional() },
  reads,
  ({ maxResults, pageToken = "p0" }) => {
    if (!/^p\d{1,9}$/.test(pageToken)) throw invalid("Failed to parse pageToken");
    const number = (contact) => Number(contact.contactId.slice(1));
    const after = Number(pageToken.slice(1)) - (bug("page-repeats-one") ? 1 : 0);
    const rest = contacts.filter((contact) => number(contact) > after);
    const page = rest.slice(0, maxResults);
    return json({ contacts: page, nextPageToken: rest.length > maxResults ? `p${number(page.at(-1))}` : undefined });
  },
);

tool(
  "groups_join",
  "Put a contact in a group, which is made if it is new.",
  { contactId, group: z.string().min(1).max(30) },
  { idempotentHint: true },
  ({ contactId, group }) => {
    find(contactId);
    (groups[group] ??= new Set()).add(contactId);
    return json({ group, members: groups[group].size });
  },
);

tool(
  "contacts_export",
  "Give a contact as a card to print, or as a link that holds a vCard.",
  { contactId, as: z.enum(["card", "link"]), width: z.number().int().min(10).max(120).default(70) },
  reads,
  ({ contactId, as, width }) => {
    const { name, email } = find(contactId);
    if (as === "card") {
      const room = bug("card-too-narrow") ? width - name.length : Math.max(0, width - name.length);
      return text(`${" ".repeat(room)}${name}\n${email}`);
    }
    const card = `BEGIN:VCARD\r\nVERSION:4.0\r\nFN:${name}\r\nEMAIL:${email}\r\nEND:VCARD\r\n`;
    return text(`data:text/vcard;base64,${bug("link-only-latin") ? btoa(card) : Buffer.from(card).toString("base64")}`);
  },
);

tool("book_info", "Describe the address book.", { verbose: z.boolean().optional() }, reads, ({ verbose }) => {
  const bytes = contacts.reduce((sum, contact) => sum + BigInt(JSON.stringify(contact).length), 0n);
  return json({ contacts: contacts.length, bytes: verbose ? (bug("big-integer") ? bytes : Number(bytes)) : undefined });
});

server.registerPrompt(
  "write_greeting",
  { description: "Ask for a greeting to a contact.", argsSchema: { contactId } },
  ({ contactId }) => {
    const contact = bug("greeting-for-nobody") ? contacts.find((one) => one.contactId === contactId) : find(contactId);
    return { messages: [{ role: "user", content: { type: "text", text: `Write a greeting to ${contact.name}.` } }] };
  },
);

await server.connect(new StdioServerTransport());

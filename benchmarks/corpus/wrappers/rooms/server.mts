// An MCP server over the meeting-room API of openapi.yaml. It reads ROOMS_URL and ROOMS_TOKEN.
// A bug of ../bugs.yaml is on when its id is among the arguments.
import { setTimeout as sleep } from "node:timers/promises";

import { bug, require, structured, text } from "../../sdk.mjs";

const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { z } = require("zod");

const BASE = (process.env.ROOMS_URL ?? "https://rooms.example.com").replace(/\/+$/, "");
const TOKEN = (process.env.ROOMS_TOKEN ?? "").trim();
const DEADLINE_SECONDS = 8;
const MAX_RETRY_SECONDS = 2;
const MAX_BYTES = 5_000_000;
const UNSURE = " The change may have been made: check before you try again.";

const READS = { readOnlyHint: true };
const ADDS = { readOnlyHint: false, destructiveHint: false, idempotentHint: false };
const CHANGES = { readOnlyHint: false, destructiveHint: true, idempotentHint: true };

type Json = Record<string, any>;
type Query = Record<string, string | number | undefined>;
type Options = { query?: Query; body?: Json; accept?: string; labelBody?: boolean; heedWait?: boolean };
type Answer = { status: number; headers: Headers; body: Buffer; wrote: boolean };

/** The API answered with a status other than 2xx. */
class Refused extends Error {
  problem: Json;

  constructor(answer: Answer, heedWait: boolean) {
    const problem = json(answer.body)?.error ?? {};
    const reason = typeof problem.message === "string" ? `: ${clean(problem.message).replace(/\.$/, "")}` : "";
    const wait = heedWait && answer.headers.get("retry-after");
    const unsure = answer.wrote && answer.status >= 500 ? UNSURE : "";
    super(`The room API answered ${answer.status}${reason}.${wait ? ` Retry after: ${clean(wait)}.` : ""}${unsure}`);
    this.problem = problem;
  }
}

/** The request may have arrived, but no whole answer came back. */
class Lost extends Error {}

const clean = (value: string): string => value.replaceAll(TOKEN, "[redacted]").slice(0, 300).toWellFormed();

function json(body: Buffer): Json | undefined {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

function segment(value: string): string {
  if (value === "." || value === ".." || !value.isWellFormed()) {
    throw new Error(`${JSON.stringify(value)} cannot be an id.`);
  }
  return encodeURIComponent(value);
}

async function exchange(url: URL, init: RequestInit): Promise<Answer> {
  const response = await fetch(url, init);
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_BYTES) throw new RangeError();
    chunks.push(chunk);
  }
  const { status, headers } = response;
  return { status, headers, body: Buffer.concat(chunks), wrote: init.method !== "GET" };
}

/** Makes one request. Only a read is tried again, once, and only when the API asks for a short wait. */
async function send(method: string, path: string, cancel: AbortSignal, options: Options = {}): Promise<Answer> {
  const { query = {}, body, accept = "application/json", labelBody = true, heedWait = true } = options;
  const url = new URL(BASE + path);
  for (const [key, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") url.searchParams.set(key, String(value));
  }
  const headers: Record<string, string> = { authorization: `Bearer ${TOKEN}`, accept };
  if (body && labelBody) headers["content-type"] = "application/json";
  const deadline = AbortSignal.timeout(DEADLINE_SECONDS * 1000);
  const signal = AbortSignal.any([cancel, deadline]);
  const init: RequestInit = { method, headers, signal, redirect: "manual", body: body && JSON.stringify(body) };
  let answer: Answer;
  try {
    answer = await exchange(url, init);
    const wait = answer.headers.get("retry-after") ?? "";
    const short = /^\d+$/.test(wait) && Number(wait) <= MAX_RETRY_SECONDS;
    if (method === "GET" && heedWait && [429, 503].includes(answer.status) && short) {
      await sleep(Number(wait) * 1000, undefined, { signal });
      answer = await exchange(url, init);
    }
  } catch (error: any) {
    const unsure = method === "GET" ? "" : UNSURE;
    if (["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"].includes(error.cause?.code)) {
      throw new Error("The room API cannot be reached. Nothing was sent.");
    }
    if (error instanceof RangeError) throw new Lost(`The room API's answer is over 5 MB.${unsure}`);
    if (deadline.aborted) throw new Lost(`The room API did not answer in ${DEADLINE_SECONDS} seconds.${unsure}`);
    throw new Lost(`The connection to the room API broke.${unsure}`);
  }
  if (answer.status < 200 || answer.status > 299) throw new Refused(answer, heedWait);
  return answer;
}

function parse(schema: any, answer: Answer): Json {
  const result = schema.safeParse(json(answer.body));
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  const where = path.join(".") || "the body";
  throw new Error(`The room API's answer cannot be read at ${where}: ${message}.${answer.wrote ? UNSURE : ""}`);
}

/** A moment on the clock of a zone, or of UTC if this runtime does not know the zone. */
function onClock(moment: string, zone: string): string {
  const format = (timeZone: string) => new Date(moment).toLocaleString("sv-SE", { timeZone });
  try {
    return `${format(bug("utc-labelled-local") ? "UTC" : zone)} (${zone})`;
  } catch {
    return `${format("UTC")} (UTC)`;
  }
}

function inOrder(start?: string, end?: string): void {
  if (start && end && Date.parse(end) <= Date.parse(start)) throw new Error("ends_at must be after starts_at.");
}

const Id = z.string().min(1).max(200);
const Title = z.string().min(1).max(200);
const Notes = z.string().max(5000);
const Moment = z.iso
  .datetime({ offset: true })
  .refine((value: string) => /T\d\d:\d\d:\d\d/.test(value), "Give the seconds too")
  .describe("With seconds and an offset, as in 2030-05-06T09:00:00+02:00.");
const paging = {
  page: z.number().int().min(1).max(100_000).default(1).describe("The next_page of the page before."),
  per_page: z.number().int().min(1).max(100).default(20),
};

const pageOf = (item: any) => z.object({ data: z.array(item), next_page: z.number().nullable() });
const Room = z.object({
  id: z.string(),
  name: z.string(),
  seats: z.number(),
  floor: z.number().optional(),
  phone: z.string().nullable(),
});
const Booking = z.object({
  id: z.string(),
  room_id: z.string(),
  title: z.string(),
  starts_at: z.string(),
  ends_at: z.string(),
  time_zone: z.string(),
  notes: z.string().nullish(),
});
const LocalBooking = Booking.extend({ local_start: z.string(), local_end: z.string() });
const Person = z.object({ id: z.string(), name: z.string() });
const Invitation = z.object({ response: z.string(), person: Person.nullable() });
const Attendee = z.object({ person_id: z.string().nullable(), name: z.string(), response: z.string() });
const CheckIn = z.object({ id: z.string(), checked_in_at: z.string(), headcount: z.number().nullish() });
const Message = z.object({ id: z.string(), text: z.string(), sent_at: z.string() });

const server = new McpServer({ name: "rooms", version: "1.0.0" });

type Definition = { description: string; annotations: Json; input: Json; output?: any };

function tool(name: string, definition: Definition, run: (args: Json, cancel: AbortSignal) => Promise<Json>): void {
  const { description, annotations, input, output } = definition;
  const config = { description, annotations, inputSchema: z.strictObject(input), outputSchema: output };
  server.registerTool(name, config, (args: Json, extra: Json) => run(args, extra.signal));
}

tool(
  "list_rooms",
  { description: "List the meeting rooms. Gives one page.", annotations: READS, input: paging, output: pageOf(Room) },
  async (query, cancel) => {
    const page = parse(pageOf(Room), await send("GET", "/rooms", cancel, { query }));
    return structured({ ...page, data: bug("wrong-envelope") ? (page.rooms ?? []) : page.data });
  },
);

tool(
  "get_room",
  { description: "Get one meeting room.", annotations: READS, input: { room_id: Id }, output: Room },
  async ({ room_id }, cancel) => {
    const schema = bug("optional-field-required") ? Room.extend({ floor: z.number() }) : Room;
    return structured(parse(schema, await send("GET", `/rooms/${segment(room_id)}`, cancel)));
  },
);

tool(
  "find_free_rooms",
  {
    description: "Find the rooms that are free for the whole of a period. Gives one page.",
    annotations: READS,
    input: { starts_at: Moment, ends_at: Moment, min_seats: z.number().int().min(1).max(1000).optional(), ...paging },
    output: pageOf(Room),
  },
  async (query, cancel) => {
    inOrder(query.starts_at, query.ends_at);
    const answer = await send("GET", "/free-rooms", cancel, { query, heedWait: !bug("retry-after-discarded") });
    return structured(parse(pageOf(bug("null-refused") ? Room.extend({ phone: z.string() }) : Room), answer));
  },
);

tool(
  "get_floor_plan",
  { description: "Download a room's floor plan, as a PDF file.", annotations: READS, input: { room_id: Id } },
  async ({ room_id }, cancel) => {
    const mimeType = "application/pdf";
    const path = `/rooms/${segment(room_id)}/floor-plan`;
    const { headers, body } = await send("GET", path, cancel, { accept: `${mimeType}, application/json` });
    if (!headers.get("content-type")?.toLowerCase().startsWith(mimeType) || body.length === 0) {
      throw new Error("The room API's answer is not a PDF file.");
    }
    if (bug("binary-as-text")) return text(body.toString());
    const resource = { uri: `rooms://api${path}`, mimeType, blob: body.toString("base64") };
    return { content: [{ type: "resource", resource }] };
  },
);

tool(
  "list_bookings",
  {
    description: "List the bookings of all rooms, or of one. Gives one page.",
    annotations: READS,
    input: { room_id: Id.optional(), ...paging },
    output: pageOf(Booking),
  },
  async (query, cancel) => {
    if (bug("filter-ignored")) delete query.room_id;
    try {
      return structured(parse(pageOf(Booking), await send("GET", "/bookings", cancel, { query })));
    } catch (error) {
      throw bug("reason-swallowed") ? new Error("Could not list the bookings.") : error;
    }
  },
);

tool(
  "get_booking",
  {
    description: "Get one booking, with its start and end on the room's own clock.",
    annotations: READS,
    input: { booking_id: Id },
    output: LocalBooking,
  },
  async ({ booking_id }, cancel) => {
    const answer = await send("GET", `/bookings/${segment(booking_id)}`, cancel).catch((error) => {
      throw bug("error-as-object") && error instanceof Refused ? new Error(`API error: ${error.problem}`) : error;
    });
    const booking = parse(Booking, answer);
    const moments = [booking.starts_at, booking.ends_at];
    if (moments.some((moment) => Number.isNaN(Date.parse(moment)))) {
      throw new Error("The room API's answer has a time that cannot be read.");
    }
    const [local_start, local_end] = moments.map((moment) => onClock(moment, booking.time_zone));
    return structured({ ...booking, local_start, local_end });
  },
);

tool(
  "create_booking",
  {
    description: "Book a room.",
    annotations: ADDS,
    input: { room_id: Id, title: Title, starts_at: Moment, ends_at: Moment, notes: Notes.optional() },
    output: Booking,
  },
  async (body, cancel) => {
    inOrder(body.starts_at, body.ends_at);
    const answer = await send("POST", "/bookings", cancel, { body }).catch((error) => {
      throw bug("lost-answer-as-failure") && error instanceof Lost ? new Error("Failed to book the room.") : error;
    });
    return structured(parse(Booking, answer));
  },
);

tool(
  "update_booking",
  {
    description: "Change some fields of a booking. A field that is left out keeps its value, and null clears notes.",
    annotations: CHANGES,
    input: {
      booking_id: Id,
      title: Title.optional(),
      starts_at: Moment.optional(),
      ends_at: Moment.optional(),
      notes: Notes.nullable().optional(),
    },
    output: Booking,
  },
  async ({ booking_id, ...body }, cancel) => {
    inOrder(body.starts_at, body.ends_at);
    const changed = Object.keys(body).length > 0;
    const path = `/bookings/${changed && bug("id-lost-beside-body") ? "" : segment(booking_id)}`;
    const answer = await (changed ? send("PATCH", path, cancel, { body }) : send("GET", path, cancel));
    return structured(parse(Booking, answer));
  },
);

tool(
  "cancel_booking",
  { description: "Cancel a booking for good, and free its room.", annotations: CHANGES, input: { booking_id: Id } },
  async ({ booking_id }, cancel) => {
    const answer = await send("DELETE", `/bookings/${segment(booking_id)}`, cancel);
    if (bug("empty-answer-parsed")) JSON.parse(answer.body.toString());
    return text(`Cancelled booking ${booking_id}.`);
  },
);

tool(
  "check_in",
  {
    description: "Record that a booked room is in use, and by how many people if that is known.",
    annotations: ADDS,
    input: { booking_id: Id, headcount: z.number().int().min(1).max(1000).optional() },
    output: CheckIn,
  },
  async ({ booking_id, ...body }, cancel) => {
    const path = `/bookings/${segment(booking_id)}/check-ins`;
    return structured(parse(CheckIn, await send("POST", path, cancel, { body, labelBody: !bug("no-content-type") })));
  },
);

tool(
  "list_attendees",
  {
    description: "List who is invited to a booking, and what each has answered. Gives one page.",
    annotations: READS,
    input: { booking_id: Id, ...paging },
    output: pageOf(Attendee),
  },
  async ({ booking_id, ...query }, cancel) => {
    const path = `/bookings/${segment(booking_id)}/attendees`;
    const page = parse(pageOf(Invitation), await send("GET", path, cancel, { query }));
    const data = page.data.map((invitation: Json) => {
      const person = bug("old-field-read") ? invitation.user : invitation.person;
      return { person_id: person?.id ?? null, name: person?.name ?? "(closed account)", response: invitation.response };
    });
    return structured({ ...page, data });
  },
);

tool(
  "message_attendees",
  {
    description: "Send a message to the attendees of a booking: to those in person_ids, or without it to all.",
    annotations: ADDS,
    input: { booking_id: Id, text: Notes.min(1), person_ids: z.array(Id).min(1).optional() },
    output: Message,
  },
  async ({ booking_id, ...body }, cancel) => {
    if (bug("recipients-dropped")) delete body.person_ids;
    const path = `/bookings/${segment(booking_id)}/messages`;
    return structured(parse(Message, await send("POST", path, cancel, { body })));
  },
);

if (!TOKEN) {
  console.error("Set ROOMS_TOKEN to a token of the room API.");
  process.exit(1);
}
await server.connect(new StdioServerTransport());

// The benchmark's call as one would write it for k6.
import { check } from "k6";
import http from "k6/http";

const { URL, REVISION, USERS, DURATION } = __ENV;
const PREFIX = "io.modelcontextprotocol/";

export const options = { vus: Number(USERS), duration: `${DURATION}s`, thresholds: { checks: ["rate==1"] } };

const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
const params = { name: "sentiment_analysis", arguments: { text: "i love mcp" } };
const post = (message) => http.post(URL, JSON.stringify({ jsonrpc: "2.0", ...message }), { headers });
let id = 0;

function connect() {
  if (REVISION === "2026-07-28") {
    Object.assign(headers, { "mcp-method": "tools/call", "mcp-name": params.name });
    params._meta = { [`${PREFIX}protocolVersion`]: REVISION, [`${PREFIX}clientCapabilities`]: {} };
  } else {
    const hello = { protocolVersion: REVISION, capabilities: {}, clientInfo: { name: "k6", version: "1" } };
    headers["mcp-session-id"] = post({ id, method: "initialize", params: hello }).headers["Mcp-Session-Id"];
    post({ method: "notifications/initialized" });
  }
  headers["mcp-protocol-version"] = REVISION;
}

function isRight(response) {
  const reply = JSON.parse(response.body);
  const { polarity, subjectivity, assessment } = reply.result.structuredContent;
  return reply.id === id && !reply.result.isError && polarity === 0.5 && subjectivity === 0.6 && assessment === "positive";
}

export default function () {
  if (id === 0) connect();
  check(post({ id: ++id, method: "tools/call", params }), { "the answer is right": isRight });
}

-- The benchmark's call for wrk, which reads no answer. The requests are made ahead, as ids in flight must differ.
local revision, session = os.getenv("REVISION"), os.getenv("SESSION")
local headers = {
  ["content-type"] = "application/json",
  ["accept"] = "application/json, text/event-stream",
  ["mcp-protocol-version"] = revision,
}
local params = '"name":"sentiment_analysis","arguments":{"text":"i love mcp"}'
if session == "" then
  local prefix = '"io.modelcontextprotocol/'
  headers["mcp-method"], headers["mcp-name"] = "tools/call", "sentiment_analysis"
  params = params .. ',"_meta":{' .. prefix .. 'protocolVersion":"' .. revision .. '",' .. prefix .. 'clientCapabilities":{}}'
else
  headers["mcp-session-id"] = session
end

local requests, sent = {}, 0

function init()
  for id = 1, 1000 do
    local body = '{"jsonrpc":"2.0","id":' .. (1000 + id) .. ',"method":"tools/call","params":{' .. params .. "}}"
    requests[id] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary)
  if summary.errors.status > 0 then os.exit(1) end
end

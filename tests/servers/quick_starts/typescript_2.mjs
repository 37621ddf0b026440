// A first server on version 2 of the TypeScript SDK, with every default left alone: typescript_2.mjs [PORT]
import { serve } from "@hono/node-server";
import * as sdk from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import * as z from "zod";

import { furnish } from "./shipping.mjs";

const build = () => furnish(sdk.McpServer, sdk.ResourceTemplate, z, z.object);

if (process.argv[2]) {
  const handler = sdk.createMcpHandler(build);
  const fetch = (request) =>
    sdk.hostHeaderValidationResponse(request, sdk.localhostAllowedHostnames()) ??
    sdk.originValidationResponse(request, sdk.localhostAllowedOrigins()) ??
    handler.fetch(request);
  serve({ fetch, hostname: "127.0.0.1", port: Number(process.argv[2]) });
} else {
  serveStdio(build);
}

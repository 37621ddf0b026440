// A first server on version 1 of the TypeScript SDK, with every default left alone: typescript_1.mjs [PORT]
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer, ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import * as z from "zod";

import { furnish } from "./shipping.mjs";

const build = () => furnish(McpServer, ResourceTemplate, z, (fields) => fields);

if (process.argv[2]) {
  createMcpExpressApp()
    .use((_, response, next) => (process.env.ANY_ORIGIN && response.set("access-control-allow-origin", "*"), next()))
    .post("/mcp", async (request, response) => {
      const transport = new StreamableHTTPServerTransport({});
      await build().connect(transport);
      await transport.handleRequest(request, response, request.body);
    })
    .all("/mcp", (_, response) => response.sendStatus(405))
    .listen(Number(process.argv[2]), "127.0.0.1");
} else {
  await build().connect(new StdioServerTransport());
}

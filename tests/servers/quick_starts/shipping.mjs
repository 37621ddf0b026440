// One tool, one template and one prompt. `schema` turns fields into what that version of the SDK takes.
export function furnish(McpServer, ResourceTemplate, z, schema) {
  const server = new McpServer({ name: "shipping", version: "1.0.0" });
  server.registerTool(
    "quote",
    { description: "The price of sending a parcel.", inputSchema: schema({ kilograms: z.number() }) },
    ({ kilograms }) => ({ content: [{ type: "text", text: String(4 + 1.5 * kilograms) }] }),
  );
  server.registerResource("parcel", new ResourceTemplate("parcel://{code}", { list: undefined }), {}, (uri, { code }) => ({
    contents: [{ uri: uri.href, text: `${code} is on its way` }],
  }));
  server.registerPrompt("apology", { argsSchema: schema({ customer: z.string() }) }, ({ customer }) => ({
    messages: [{ role: "user", content: { type: "text", text: `Tell ${customer} that we are sorry.` } }],
  }));
  return server;
}

// What the Node servers share: the packages that .ci/node-tools installs, and the bugs that the arguments switch on.
import { createRequire } from "node:module";

export const require = createRequire(new URL("../../.tools/npm/", import.meta.url));
export const bug = (name) => process.argv.slice(2).includes(name);
export const text = (value) => ({ content: [{ type: "text", text: value }] });
export const structured = (value) => ({ ...text(JSON.stringify(value)), structuredContent: value });

// oidc-provider as an authorization server for the helpdesk: node oidc_provider.mjs NODE_MODULES PORT
import { generateKeyPairSync } from "node:crypto";
import { createRequire } from "node:module";

const [modules, port] = process.argv.slice(2);
const { default: Provider } = await import(createRequire(`${modules}/`).resolve("oidc-provider"));
const scopes = ["weather:read", "tickets:read", "tickets:write"];
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [key] },
  scopes: ["offline_access", ...scopes],
  clients: [
    { client_id: "robot", client_secret: "robot-secret", grant_types: ["client_credentials"], response_types: [] },
  ],
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: scopes.join(" "), accessTokenFormat: "jwt" }),
    },
  },
}).listen(port, "127.0.0.1");

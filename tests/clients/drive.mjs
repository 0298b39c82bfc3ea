// Lets a test drive the TypeScript SDK's client. Each line of input is [method, parameters], and gets a line of JSON.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { modules, major, url, key, revision, handshake } = JSON.parse(process.env.DRIVE);
const require = createRequire(`${modules}/`);
const parts = major === 1 ? ["sdk/client/index.js", "sdk/client/streamableHttp.js"] : ["client"];
const sdk = Object.assign({}, ...parts.map((part) => require(`@modelcontextprotocol/${part}`)));

const options = handshake ? { supportedProtocolVersions: [revision] } : { versionNegotiation: { mode: "auto" } };
const client = new sdk.Client({ name: "test", version: "1" }, major === 1 ? {} : options);
const requestInit = { headers: { Authorization: `Bearer ${key}` } };
const transport = new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit });
if (major === 1) {
  // It speaks every revision with a handshake, but has no option for which one it offers.
  const send = transport.send.bind(transport);
  transport.send = (message, ...rest) => {
    if (message.method === "initialize") message.params.protocolVersion = revision;
    return send(message, ...rest);
  };
}

const methods = {
  connect: () => client.connect(transport).then(() => transport.protocolVersion),
  tools: async () => (await client.listTools()).tools.map((tool) => tool.name),
  call: (parameters) => client.callTool(parameters),
};
for await (const line of createInterface({ input: process.stdin })) {
  const [method, parameters] = JSON.parse(line);
  const answer = await methods[method](parameters).then((result) => ({ result }), (error) => ({ error: error.message }));
  console.log(JSON.stringify(answer));
}
await client.close();

// Takes {command, args, steps} on stdin, runs the steps with the TypeScript SDK's client, and prints what it saw.
const fs = require("node:fs");
const sdk = require("node:module").createRequire(`${process.argv[2]}/`);
const { Client } = sdk("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = sdk("@modelcontextprotocol/sdk/client/stdio.js");
const types = sdk("@modelcontextprotocol/sdk/types.js");

async function main({ command, args, steps, answers }) {
  const capabilities = { roots: {}, sampling: {}, elicitation: { form: {}, url: {} } };
  const client = new Client({ name: "test", version: "1" }, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, () => answers.sampling);
  client.setRequestHandler(types.ElicitRequestSchema, () => answers.elicitation);
  let rootsGiven;
  const roots = new Promise((resolve) => (rootsGiven = resolve));
  client.setRequestHandler(types.ListRootsRequestSchema, () => (rootsGiven(), answers.roots));
  await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "ignore" }));

  const actions = {
    roots: () => roots,
    tools: () => client.listTools(),
    prompts: () => client.listPrompts(),
    resources: () => client.listResources(),
    templates: () => client.listResourceTemplates(),
    call: (name, values) => client.callTool({ name, arguments: values }),
    prompt: (name, values) => client.getPrompt({ name, arguments: values }),
    read: (uri) => client.readResource({ uri }),
    complete: (name, argument) => client.complete({ ref: { type: "ref/prompt", name }, argument }),
    async progress(name, values) {
      // The SDK drops a last notification that arrives together with the result.
      const seen = [];
      const result = await client.callTool({ name, arguments: values }, undefined, { onprogress: (one) => seen.push(one) });
      return { result, first: seen[0] };
    },
    async task(name, values) {
      const started = await client.request(
        { method: "tools/call", params: { name, arguments: values, task: {} } },
        types.CreateTaskResultSchema,
      );
      const { tasks } = client.experimental;
      const { taskId } = started.task;
      const statuses = [await tasks.getTask(taskId), ...(await tasks.listTasks()).tasks, await tasks.cancelTask(taskId)];
      return statuses.map((one) => one.status);
    },
  };
  const seen = [[client.getServerVersion(), client.getInstructions()]];
  for (const [action, ...values] of steps) seen.push(await actions[action](...values));
  await client.close();
  console.log(JSON.stringify(seen));
}

main(JSON.parse(fs.readFileSync(0, "utf8")));

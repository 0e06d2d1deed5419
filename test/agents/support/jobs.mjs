// Six everyday jobs, each done with workgate's tools, with Claude Code's own and with Codex's own.
// Every script takes the fewest calls that its tools allow, given that a step may depend on what the last one showed.
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";

/** A real TypeScript library, at the version in the lock file. */
const LIBRARY = fileURLToPath(new URL("../../../node_modules/zod/src", import.meta.url));
const [OLD_NAME, NEW_NAME] = ["getEnumValues", "enumValuesOf"];
const FILE_TO_READ = "src/v4/core/registries.ts";
const TEST = "node --test --test-reporter=spec sum.test.mjs";
const DEBUG = "python3 -m pdb -c 'break 5' -c continue prices.py";
const DEBUG_STEPS = ["", "p total, price\n", "next\np total\n"];
const SERVE = "node server.mjs";
const REQUEST = "curl -s localhost:4173/health";

const FILES = {
  "sum.test.mjs": `import assert from "node:assert";
import test from "node:test";
for (let n = 1; n <= 20; n++) test(\`adds \${n}\`, () => assert.equal(n + n, n === 7 ? 15 : 2 * n));
`,
  "prices.py": `def total_of(prices):
    total = 0
    for price in prices:
        if price > 10:
            total -= price
    return total

print(total_of([5, 20, 30]))
`,
  "server.mjs": `import { createServer } from "node:http";
const server = createServer((request, response) => {
  console.log("served", request.url);
  response.end("healthy");
});
setTimeout(() => server.listen(4173, "127.0.0.1", () => console.log("listening on 4173")), 500);
`,
};

export function writeProject(machine) {
  fs.cpSync(LIBRARY, machine.at(machine.repo, "src"), { recursive: true });
  for (const [name, content] of Object.entries(FILES)) machine.write(`${machine.repo}/${name}`, content);
  machine.git("add", ".");
  machine.git("commit", "-qm", "Add the project");
}

/** Each line that holds the old name, by file. A model would have these from its search. */
function usesIn(machine) {
  const files = machine.git("grep", "-l", OLD_NAME).trim().split("\n");
  const linesOf = (file) => machine.read(machine.repo, file).split("\n");
  return files.map((file) => ({ file, lines: linesOf(file).filter((line) => line.includes(OLD_NAME)) }));
}

function renamingPatch(machine) {
  const hunk = (line) => `@@\n-${line}\n+${line.replaceAll(OLD_NAME, NEW_NAME)}\n`;
  const updates = usesIn(machine).map(({ file, lines }) => `*** Update File: ${file}\n${lines.map(hunk).join("")}`);
  return `*** Begin Patch\n${updates.join("")}*** End Patch\n`;
}

/** `check` gets all that the model was sent during the job, and fails unless the job was done. */
export const JOBS = {
  "Find files, then a symbol": {
    check: (text) => expect(text).toMatch(/json-schema-processors\.ts[^]*function prefixIssues/),
    async workgate(call) {
      await call("developer__list_directory", { pattern: "**/*schema*.ts" });
      await call("developer__search_files", { query: "prefixIssues" });
    },
    async claude(call) {
      await call("Bash", { command: "rg --files -g '*schema*.ts'" });
      await call("Bash", { command: "rg -n prefixIssues" });
    },
    async codex(call) {
      await call("exec_command", { cmd: "rg --files -g '*schema*.ts'" });
      await call("exec_command", { cmd: "rg -n prefixIssues" });
    },
  },

  "Read a file, with line numbers": {
    check: (text) => expect(text).toMatch(/\b100\t[^]*export const globalRegistry/),
    workgate: (call) => call("developer__read_file", { path: FILE_TO_READ }),
    claude: (call, machine) => call("Read", { file_path: machine.at(machine.repo, FILE_TO_READ) }),
    codex: (call) => call("exec_command", { cmd: `nl -ba ${FILE_TO_READ}` }),
  },

  "Rename across three files": {
    check: (_text, machine) =>
      expect(machine.git("grep", "-hwo", "-e", OLD_NAME, "-e", NEW_NAME)).toMatch(/^(enumValuesOf\n)+$/),
    async workgate(call, machine) {
      await call("developer__search_files", { query: OLD_NAME });
      await call("developer__apply_patch", { patch: renamingPatch(machine) });
    },
    // Its Edit would need a Read and an Edit for each file.
    async claude(call) {
      await call("Bash", { command: `rg -n ${OLD_NAME}` });
      await call("Bash", { command: `rg -l ${OLD_NAME} | xargs sed -i s/${OLD_NAME}/${NEW_NAME}/g` });
    },
    async codex(call, machine) {
      await call("exec_command", { cmd: `rg -n ${OLD_NAME}` });
      await call("exec_command", { cmd: `apply_patch <<'END'\n${renamingPatch(machine)}END` });
    },
  },

  "Run tests, of which one fails": {
    check: (text) => expect(text).toMatch(/pass 19[^]*14 == 15/),
    workgate: (call) => call("developer__execute_command", { command: TEST }),
    claude: (call) => call("Bash", { command: TEST }),
    codex: (call) => call("exec_command", { cmd: TEST }),
  },

  "Debug in three steps": {
    check: (text) => expect(text).toMatch(/\(0, 20\)[^]*-20/),
    async workgate(call) {
      const terminalId = "pdb";
      await call("developer__execute_command", { command: DEBUG, terminalId, tty: true, until: "(Pdb)" });
      await call("developer__send_input", { terminalId, input: DEBUG_STEPS[1], until: "(Pdb)" });
      await call("developer__send_input", { terminalId, input: `${DEBUG_STEPS[2]}quit\n` });
    },
    // It cannot type into a running program, so each step runs the program again with one more answer.
    async claude(call) {
      for (const count of [1, 2, 3])
        await call("Bash", { command: `${DEBUG} <<'END'\n${DEBUG_STEPS.slice(0, count).join("")}END` });
    },
    async codex(call) {
      const session_id = sessionIn(await call("exec_command", { cmd: DEBUG, tty: true, yield_time_ms: 4000 }));
      await call("write_stdin", { session_id, chars: DEBUG_STEPS[1], yield_time_ms: 1000 });
      await call("write_stdin", { session_id, chars: `${DEBUG_STEPS[2]}quit\n`, yield_time_ms: 1000 });
    },
  },

  "Start a server, call it, read its log and stop it": {
    check: (text) => expect(text).toMatch(/listening on 4173[^]*healthy[^]*served \/health/),
    async workgate(call) {
      await call("developer__execute_command", { command: SERVE, terminalId: "web", until: "listening" });
      await call("developer__execute_command", { command: REQUEST });
      await call("developer__send_input", { terminalId: "web", input: "\x03" });
    },
    async claude(call) {
      const started = await call("Bash", { command: SERVE, run_in_background: true });
      const [, task_id, log] = /ID: (\w+)[^]*?(\/\S+\.output)/.exec(started);
      await call("Bash", { command: `until grep listening ${log}; do sleep 0.2; done; ${REQUEST}; tail -1 ${log}` });
      await call("TaskStop", { task_id });
    },
    async codex(call) {
      const session_id = sessionIn(await call("exec_command", { cmd: SERVE, tty: true, yield_time_ms: 4000 }));
      await call("exec_command", { cmd: REQUEST });
      await call("write_stdin", { session_id, chars: "\x03", yield_time_ms: 1000 });
    },
  },
};

function sessionIn(text) {
  return Number(/session ID (\d+)/.exec(text)[1]);
}

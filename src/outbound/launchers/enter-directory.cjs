// Loaded first by a launcher such as npx, and by each JavaScript program that it starts. The launcher stays in the neutral
// directory, and the server enters the session's, with the environment that it would have had.
const { ChildProcess } = require("node:child_process");
const fs = require("node:fs");
const { isMainThread } = require("node:worker_threads");

/** The launcher sets these to its own directory, and they would mislead a package manager that the server runs. */
const STALE_VARIABLES = ["npm_config_local_prefix", "npm_package_json", "PROJECT_CWD"];

if (isMainThread && process.env.WORKGATE_LAUNCH) {
  const plan = JSON.parse(process.env.WORKGATE_LAUNCH);
  if (isLauncher(plan, process.argv.slice(2))) redirectServer(plan);
  else if (!isInstallScript()) enter(plan);
}

/** A launcher may start another version of itself, with the same arguments. A server gets only the last of them. */
function isLauncher({ launcherArgs }, args) {
  return JSON.stringify(args.slice(args.length - launcherArgs.length)) === JSON.stringify(launcherArgs);
}

function isInstallScript() {
  return /^((pre|post)?install|prepare)$/.test(process.env.npm_lifecycle_event ?? "");
}

/** The server is the child that gets the launcher's input. It need not be JavaScript, so it is moved from here. */
function redirectServer(plan) {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    const [input] = [options.stdio].flat();
    const getsInput = input === "inherit" || input === 0 || input?.fd === 0;
    const isServer =
      getsInput && (options.cwd ?? process.cwd()) === plan.neutral && !isLauncher(plan, options.args.slice(2));
    return spawn.call(this, isServer ? { ...options, cwd: plan.directory } : options);
  };
  if (plan.marker) fs.rmSync(plan.marker, { force: true });
}

function enter(plan) {
  const { env } = process;
  if (process.cwd() === plan.neutral) process.chdir(plan.directory);
  for (const name of [...STALE_VARIABLES, "WORKGATE_LAUNCH"]) delete env[name];
  for (const name of ["PWD", "INIT_CWD"]) if (env[name] === plan.neutral) env[name] = plan.directory;
  if (env.PATH) env.PATH = env.PATH.replace(plan.safePath, () => plan.fullPath);
  for (const [name, value] of Object.entries(plan.restore)) {
    if (value === null) delete env[name];
    else env[name] = value;
  }
  if (plan.marker) fs.rmSync(plan.marker, { force: true });
}

import { LOCALHOST } from "./upstream.js";

/** A tool's settings file beats the usual variables, and may name a company's proxy that the session cannot reach. */
const TOOL_VARIABLES = ["npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY"];
const YARN_VARIABLES = ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"];
const PROXY_VARIABLE = /^(?:https?|ftp|all|no|npm_config(?:_https?|_no)?|yarn_https?)[_-]?proxy$/i;

/** An environment in which programs use the session's proxy, and learn nothing of the gateway's own. `quietNode` is where they find quiet-node.cjs. */
export function withProxy(env: Readonly<NodeJS.ProcessEnv>, port: number, quietNode: string): NodeJS.ProcessEnv {
  const url = `http://127.0.0.1:${port}`;
  const result = Object.fromEntries(Object.entries(env).filter(([name]) => !PROXY_VARIABLE.test(name)));
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"]) result[name] = result[name.toLowerCase()] = url;
  for (const name of [...TOOL_VARIABLES, ...YARN_VARIABLES]) result[name] = url;
  for (const name of ["NO_PROXY", "no_proxy", "npm_config_noproxy"]) result[name] = LOCALHOST.join(",");
  // JAVA_TOOL_OPTIONS would reach every Java program, but makes each print a line that scripts trip over.
  for (const name of ["MAVEN_OPTS", "GRADLE_OPTS"]) result[name] = `${env[name] ?? ""} ${javaOptions(port)}`.trim();
  const gitSettings = Number(env.GIT_CONFIG_COUNT) || 0;
  return {
    ...result,
    NODE_USE_ENV_PROXY: "1",
    NODE_OPTIONS:
      `${env.NODE_OPTIONS ?? ""} --require=${/\s/.test(quietNode) ? JSON.stringify(quietNode) : quietNode}`.trim(),
    GIT_CONFIG_COUNT: String(gitSettings + 1),
    [`GIT_CONFIG_KEY_${gitSettings}`]: "http.proxy",
    [`GIT_CONFIG_VALUE_${gitSettings}`]: url,
  };
}

function javaOptions(port: number): string {
  return [
    ...["http", "https"].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`),
    // Java adds all of 127.* to any list but an empty one. The proxy leads localhost back into the session.
    "-Dhttp.nonProxyHosts=",
    // Maven 3.9 and Maven 4 read the properties above only when they are told to.
    "-Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true",
  ].join(" ");
}

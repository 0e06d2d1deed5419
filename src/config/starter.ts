/** Lets an editor complete and check the file. */
export const SCHEMA_LINE = `"$schema": ${JSON.stringify(new URL("../../gateway.schema.json", import.meta.url))},`;

/** The text of a new configuration. */
export const STARTER = `// workgate's configuration. Saved changes apply within two seconds; \`workgate check\` tries them out.
{
  ${SCHEMA_LINE}
  "mcpServers": {
    // Add servers as you would for an agent:
    // "fs": { "command": "mcp-server-filesystem", "args": ["\${workingDir}"] },
    // "tracker": { "url": "https://example.com/mcp", "headers": { "Authorization": "Bearer \${TRACKER_TOKEN}" } },
    "developer": { "builtin": "developer" },
    "memory": { "builtin": "memory" }
  },
  "workspace": {
    // Without this, a session works in the directory that its agent reports, and cannot leave it.
    // "allowedPaths": ["~/src"]
  },
  "policy": {
    // "commands": { "deny": ["sudo"], "ask": ["git push"] }
  }
}
`;

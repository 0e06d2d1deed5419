// How each agent is pointed at the scripted model and given one prompt. `files` are a user's own, under the home directory.

export const AGENTS = {
  claude: {
    files: () => ({}),
    env: (url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "scripted",
      ENABLE_TOOL_SEARCH: "false",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    }),
    args: (prompt) => ["-p", prompt, "--allowedTools", "mcp__workgate,Agent,Bash,EnterWorktree,ExitWorktree"],
  },
  codex: {
    files: (url) => ({
      ".codex/config.toml": `model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
wire_api = "responses"
`,
    }),
    env: () => ({}),
    args: (prompt) => ["exec", "--dangerously-bypass-approvals-and-sandbox", prompt],
  },
  gemini: {
    files: () => ({
      ".gemini/settings.json": {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
      },
    }),
    env: (url) => ({ GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "scripted", GEMINI_CLI_TRUST_WORKSPACE: "true" }),
    args: (prompt) => ["--model", "gemini-2.5-pro", "--yolo", "-p", prompt],
  },
  goose: {
    files: () => ({ ".config/goose/config.yaml": "GOOSE_PROVIDER: openai\nGOOSE_MODEL: gpt-4o\nGOOSE_MODE: auto\n" }),
    env: (url) => ({ OPENAI_HOST: url, OPENAI_API_KEY: "scripted", GOOSE_DISABLE_KEYRING: "1" }),
    args: (prompt) => ["run", "-t", prompt],
  },
  opencode: {
    files: (url) => ({
      ".config/opencode/opencode.json": {
        model: "scripted/model",
        autoupdate: false,
        provider: {
          scripted: {
            npm: "@ai-sdk/openai-compatible",
            options: { baseURL: `${url}/v1`, apiKey: "scripted" },
            models: { model: { modalities: { input: ["text", "image"], output: ["text"] } } },
          },
        },
      },
    }),
    env: () => ({ OPENCODE_DISABLE_MODELS_FETCH: "1" }),
    args: (prompt) => ["run", prompt],
  },
};

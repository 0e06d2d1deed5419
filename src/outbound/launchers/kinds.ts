const KINDS = {
  javascript: /^(npx|npm|pnpm|pnpx|yarn|yarnpkg|corepack|bun|bunx)$/,
  python: /^(python|pypy)[\d.]*t?$|^py$/,
  uv: /^uvx?$/,
  shell: /^(sh|bash|dash|zsh|ksh)$/,
};

type Kind = keyof typeof KINDS;

/** A program's name, less its folder and what Windows adds. */
export function nameOf(command: string): string {
  return command.replace(/^.*[\\/]|\.(exe|cmd|bat)$/gi, "").toLowerCase();
}

export function kindOf(command: string): Kind | undefined {
  return (Object.keys(KINDS) as Kind[]).find((kind) => KINDS[kind].test(nameOf(command)));
}

/** Whether a command may choose what to run by its directory, itself or as a version manager's shim. */
export function isLauncher(command: string): boolean {
  return kindOf(command) !== undefined || /^(env|node|pipx|.*\.sh)$/.test(nameOf(command));
}

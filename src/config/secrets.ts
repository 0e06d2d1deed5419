const SECRET_NAME = /token|secret|key|passw|passphrase|credential|auth|cookie|signature|(^|[_-])(pat|pass|sig|dsn)$/i;
const NAMES_A_PLACE = /(file|path|dir|sock|url|uri|host|type|mode|method)$/i;
/** Masking a value such as `1` or `true` would garble every log line and hide nothing. */
const TRIVIAL = /^(.{0,3}|true|false|none)$/i;

/** The credentials in the value of a variable, header or option of this name. */
export function secretsIn(name: string, value: string): string[] {
  const isSecret = SECRET_NAME.test(name) && !NAMES_A_PLACE.test(name);
  const named = isSecret ? [value, value.replace(/^(Bearer|Basic|Token) +/i, "")] : [];
  return [...named, ...secretsInUrl(value)].filter((secret) => !TRIVIAL.test(secret));
}

/** The credentials in `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and URLs. */
export function secretsInArguments(args: readonly string[]): string[] {
  return args.flatMap((argument, index) => {
    const option = /^--[\w-]+$/.exec(args[index - 1] ?? "")?.[0] ?? "";
    const [, name = "", value = ""] = /^([\w-]+)(?:=|: ?)(.+)$/.exec(argument) ?? [];
    return [...secretsIn(argument.startsWith("-") ? "" : option, argument), ...secretsIn(name, value)];
  });
}

/** The credentials in a whole environment. Few of its variables were chosen for this, so short values do not count. */
export function secretsInEnvironment(env: Readonly<NodeJS.ProcessEnv>): string[] {
  return Object.entries(env).flatMap(([name, value = ""]) =>
    secretsIn(name, value).filter(({ length }) => length >= 8),
  );
}

function secretsInUrl(text: string): string[] {
  if (!text.includes("://") || !URL.canParse(text)) return [];
  const { username, password, search } = new URL(text);
  const inQuery = [...search.matchAll(/([^?&=]+)=([^&]+)/g)].filter(([, name = ""]) => SECRET_NAME.test(name));
  const encoded = [password || (text.startsWith("http") ? username : ""), ...inQuery.map(([, , value = ""]) => value)];
  return encoded.flatMap((value) => [value, percentDecoded(value)]);
}

export function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

import { unescape } from "node:querystring";

const SECRET_NAME = /token|secret|key|passw|passphrase|credential|auth|cookie|signature|(^|[_-])(pat|pass|sig|dsn)$/i;
const NAMES_A_PLACE = /(file|path|dir|sock|url|uri|host|type|mode|method)$/i;
/** Masking a value such as `1` or `true` would garble every log line and hide nothing. */
const TRIVIAL = /^(.{0,3}|true|false|none)$/i;

/** A variable's name that holds one of these anywhere, or one of the next as a word of its own, is a secret's. */
const SECRET_PART =
  /token(?!iz)|secret|passw|passphrase|credential|cookie|signature|webhook|(?<!mon|hot)keys?(?![a-z])/i;
const SECRET_WORD =
  /(?:^|[_.-])(?:o?auth|authorization|bearer|jwt|salt|pepper)(?:$|[_.-])|[_.-](?:pwd|pw|sk)$|(?:^|[_.-])(?:pat|sig|dsn)$|(?<!by|com|ask)pass(?:$|[_.-])/i;
const URL_WITH_PASSWORD =
  /:\/\/[^\s/:]*:[^\s/]+@|https?:\/\/[\w-]{20,}@|(?:^|[?&; ])(?:password|pwd|[\w-]*(?:token|secret)|api_?key|sig)=[^\s&;]/i;

/** Whether an environment variable is named like a secret, as `SMTP_PASS` is and `GIT_AUTHOR_NAME` is not. */
export function isSecretName(name: string): boolean {
  const words = name.replace(/([a-z])([A-Z])/g, "$1_$2");
  return (SECRET_PART.test(words) || SECRET_WORD.test(words)) && name !== "SSH_AUTH_SOCK";
}

/** Whether a value holds a URL or a connection string with a password, even one that `URL` cannot parse. */
export function hasPasswordInUrl(value: string): boolean {
  return URL_WITH_PASSWORD.test(value);
}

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
  return encoded.flatMap((value) => [value, unescape(value)]);
}

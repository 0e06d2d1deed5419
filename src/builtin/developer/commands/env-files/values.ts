// Tells the secrets in a `.env` file from its ordinary settings.
import { unescape } from "node:querystring";
import { parseEnv } from "node:util";
import { isSecretName } from "../../../../config/secrets.js";

/** One line, also if it is commented out, since a search prints that too. */
const ASSIGNMENT = /^[ \t#]*(?:export[ \t]+)?([\w.-]+)([ \t]*[=:][ \t]*)(\S.*?)[ \t]*$/gm;
const QUOTED = /^(["'`])(.*?)\1(?:\s+#.*)?$/;
/** Such a name is about a secret, and does not hold one. */
const NAMES_A_SETTING =
  /(?:file|path|dir|url|uri|host|domain|port|type|mode|method|name|user|username|email|provider|driver|algorithm|prefix|header|region|issuer|audience|scopes?|enabled|ttl|timeout|expir\w*|lifetime|length|size|limit|rounds|(?:max|min)_\w+)$/i;
const NOT_A_VALUE = /^(?:true|false|yes|no|on|off|null|none|undefined|0|1|\$\{?\w+\}?)?$/i;
/** Passwords of local services that are also everyday words, and would be replaced all over the output. */
const COMMON_WORD =
  /^(?:password|secret|changeme|postgres(?:ql)?|mariadb|mongodb|rabbitmq|elastic|docker|default|example|testing|development|staging|production|localhost|database|required|optional|disabled|enabled|redacted)$/i;
export const MIN_LENGTH = 6;
const MAX_LENGTH_IN_PLACE = 500;
const URL_PASSWORD = /:\/\/[^\s/:]*:(\S+)@/g;
const PARAMETER = /(?:^|[?&; ])([\w-]+)=([^\s&;]+)/g;
const TOKEN = /[\w+/=.-]{20,}/g;
const PEM_FRAME = /^-----(?:BEGIN|END) [A-Z ]+-----$/;

/** A text to replace, and how much of each end of it stays, since that only shows where the secret stands. */
export interface Secret {
  readonly text: string;
  readonly keptStart?: number;
  readonly keptEnd?: number;
}

export function secretsOfEnvFile(content: string): Secret[] {
  const text = content.replace(/\r\n?/g, "\n");
  // Loaders differ over quotes and `#`, so Node's reading counts beside the line as it is written.
  const parsed = Object.entries(parseEnv(text)).map(([name, value = ""]) => ({ name, value, lead: `${name}=` }));
  const written = Array.from(text.matchAll(ASSIGNMENT), ([, name = "", equals = "", rest = ""]) => {
    const [, quote = "", value = rest.replace(/\s+#.*/, "")] = QUOTED.exec(rest) ?? [];
    return { name, value, lead: name + equals + quote };
  });
  const entries = [...parsed, ...written].filter(({ value }) => !NOT_A_VALUE.test(value));
  const isNamedSecret = (name: string): boolean => isSecretName(name) && !NAMES_A_SETTING.test(name);
  const ordinary = new Set(entries.filter(({ name }) => !isNamedSecret(name)).map(({ value }) => value));
  const isEveryday = (value: string): boolean =>
    value.length < MIN_LENGTH || COMMON_WORD.test(value) || (ordinary.has(value) && /^[a-z_-]+$/.test(value));
  // A short or everyday value is replaced only where it stands as it does in the file. Any other is known there too, or
  // a short one that it begins with would be replaced in its place.
  const secretsFor = (value: string, before: string, after = ""): Secret[] => [
    ...(value.length > MAX_LENGTH_IN_PLACE
      ? []
      : [{ text: before + value + after, keptStart: before.length, keptEnd: after.length }]),
    ...(isEveryday(value) ? [] : spellingsOf(value).map((spelling) => ({ text: spelling }))),
  ];

  return entries.flatMap(({ name, value, lead }) => [
    ...(isNamedSecret(name) || value.includes("PRIVATE KEY-----") ? secretsFor(value, lead) : []),
    ...Array.from(value.matchAll(URL_PASSWORD), ([, password = ""]) => password)
      .filter((password) => !NOT_A_VALUE.test(password))
      .flatMap((password) => [password, unescape(password)].flatMap((each) => secretsFor(each, ":", "@"))),
    ...Array.from(value.matchAll(PARAMETER)).flatMap(([, key = "", given = ""]) =>
      isNamedSecret(key) && !NOT_A_VALUE.test(given) ? secretsFor(given, `${key}=`) : [],
    ),
    ...tokensIn(value).flatMap((token) => secretsFor(token, "")),
  ]);
}

/** As it is, as JSON and URLs write it, and line by line. */
function spellingsOf(value: string): string[] {
  const lines = value.split(/\n|\\n/).map((line) => line.trim());
  const whole = [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(Buffer.from(value).toString())];
  return [...whole, ...lines].filter((each) => each.length >= MIN_LENGTH && !PEM_FRAME.test(each));
}

/** The parts of a value that look generated, whatever its name: a key of its own, or one in a URL. */
function tokensIn(value: string): string[] {
  const isPlace = value.includes("://") || /^[.~]?\//.test(value);
  const candidates = (value.match(TOKEN) ?? []).flatMap((run) => (isPlace ? run.split(/[/.=]/) : run));
  return candidates.filter((candidate) => candidate.length >= 20 && candidate.split(/[_.-]/).some(looksRandom));
}

/** Words, versions and model names seldom change between letters, capitals and digits so often. */
function looksRandom(part: string): boolean {
  const changes = part.match(/[a-z][A-Z\d]|\d[a-zA-Z]|[A-Z]\d/g) ?? [];
  return part.length >= 12 && changes.length >= 4 && (/\d/.test(part) || changes.length >= part.length / 5);
}

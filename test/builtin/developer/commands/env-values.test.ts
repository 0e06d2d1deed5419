import fc from "fast-check";
import { expect, test } from "vitest";
import { RedactingStream, SecretSet } from "../../../../src/builtin/developer/commands/env-files/redactor.js";
import { secretsOfEnvFile } from "../../../../src/builtin/developer/commands/env-files/values.js";

function secretsOf(content: string) {
  const secrets = new SecretSet();
  for (const secret of secretsOfEnvFile(content)) secrets.add(secret);
  return secrets;
}

test.each([
  ["DB_PASSWORD=hunter2", "DB_PASSWORD=[redacted]"],
  ['export API_KEY = "two words" # note', 'export API_KEY = "[redacted]" # note'],
  ["SMTP_PASS=left#right", "SMTP_PASS=[redacted]"],
  ["# OLD_TOKEN=retired-value", "# OLD_TOKEN=[redacted]"],
  ["apiKey: clé-secrète", "apiKey: [redacted]"],
  ["PIN_SECRET=4711", "PIN_SECRET=[redacted]"],
  ["STRIPE=sk_test_4eC39HqLyjWDarjtT1zdp7dc", "STRIPE=[redacted]"],
  ["AWS=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "AWS=[redacted]"],
  ["DATABASE_URL=postgres://app:p%40ssw0rd@db:5432/app", "DATABASE_URL=postgres://app:[redacted]@db:5432/app"],
  ["REDIS_URL=redis://:pw@cache", "REDIS_URL=redis://:[redacted]@cache"],
  ["SQL=Server=db;User Id=sa;Password=Str0ng!pw;", "SQL=Server=db;User Id=sa;Password=[redacted];"],
  ["FEED=https://example.com/feed?token=abcdefgh&page=1", "FEED=https://example.com/feed?token=[redacted]&page=1"],
  ["HOOK_URL=https://example.com/T01/a1B2c3D4e5F6g7H8i9J0k1L2", "HOOK_URL=https://example.com/T01/[redacted]"],
])("%s is shown as %s", (line, shown) => {
  expect(secretsOf(`${line}\n`).redact(line)).toBe(shown);
});

test("ordinary values are left alone", () => {
  const content = `NODE_ENV=development
PORT=3000
AUTH_ENABLED=true
AUTH_PROVIDER=google
TOKEN_TTL=864000
MAX_TOKENS=128000
KEY_FILE=./certs/server.key
GIT_AUTHOR_NAME=Somebody
API_URL=https://api.example.com/v1/organisations/settings
MODEL=vendor/large-model-70b-instruct-2026-01-15
BUCKET=my-company-production-assets-eu-west-1
HANDLER=com.example.MyApplicationRequestHandler
API_KEY=
SESSION_SECRET=\${OTHER}
`;
  expect(secretsOf(content).redact(content)).toBe(content);
});

test("a password that is an everyday word is replaced only beside its name", () => {
  const secrets = secretsOf("DB_PASSWORD=postgres\nDB_NAME=shopfront\nADMIN_PASSWORD=shopfront\n");
  expect(secrets.redact("DB_PASSWORD=postgres: postgres has shopfront")).toBe(
    "DB_PASSWORD=[redacted]: postgres has shopfront",
  );
});

test("a value is known line by line, in JSON and in a URL", () => {
  const pem = "-----BEGIN PRIVATE KEY-----\nfirstlineofthekey\nsecondlineofthekey\n-----END PRIVATE KEY-----";
  const secrets = secretsOf(`CERT="${pem}"\nPASSWORD='say "a/b"'\nLONG_KEY=${"ab1".repeat(20_000)}\n`);
  const texts = ["2:secondlineofthekey", JSON.stringify('say "a/b"'), encodeURIComponent('say "a/b"'), pem];
  expect(texts.map((text) => secrets.redact(text))).toEqual([
    "2:[redacted]",
    '"[redacted]"',
    "[redacted]",
    "[redacted]",
  ]);
  expect(secrets.redact("ab1".repeat(20_000))).toMatch(/^(\[redacted\])+$/);
});

test("a stream gives the same bytes however it is split", () => {
  const secrets = secretsOf("A_KEY=abcabd\nB_KEY=abcabdéé\nC_KEY=dééabx\nD_KEY=ab\n");
  const unit = fc.constantFrom("abcabd", "abc", "ab", "éé", "d", "x", "\n", "D_KEY=", "D_K");
  const sizes = fc.array(fc.integer({ min: 1, max: 7 }), { minLength: 1 });
  const isSame = fc.property(fc.string({ unit }), sizes, (text, lengths) => {
    const [bytes, chunks] = [Buffer.from(text), [] as Buffer[]];
    const stream = new RedactingStream(
      () => secrets,
      (chunk) => chunks.push(chunk),
    );
    for (let at = 0, n = 0; at < bytes.length; n++)
      stream.push(bytes.subarray(at, (at += lengths[n % lengths.length])));
    stream.flush();
    expect(Buffer.concat(chunks).toString()).toBe(secrets.redact(text));
  });
  fc.assert(isSame, { seed: 13, numRuns: 2000 });
});

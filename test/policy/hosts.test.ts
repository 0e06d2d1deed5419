import { expect, test } from "vitest";
import { checkHost } from "../../src/policy/hosts.js";
import { createPolicy } from "../../src/policy/policy.js";

const check = (pattern: string, url: string) => () => checkHost(createPolicy({ hosts: [pattern] }), new URL(url));

test.for([
  ["api.example", "https://API.example.:8443/a"],
  ["*.Example", "http://a.b.example"],
  ["api.example:443", "https://api.example"],
  ["localhost:*", "http://localhost:3000"],
  ["bücher.example", "http://BÜCHER.example"],
  ["::1", "http://[::1]:80"],
  ["[::1]:81", "http://[0::1]:81"],
  ["192.0.2.*", "http://192.0.2.7"],
  ["*", "http://any.example"],
])("%s names %s", ([pattern, url]) => {
  expect(check(pattern, url)).not.toThrow();
});

test.for([
  ["api.example", "http://api.example.other.example"],
  ["api.example", "http://api.example@other.example"],
  ["api.example", "http://sub.api.example"],
  ["*.api.example", "http://api.example"],
  ["api.example:443", "http://api.example"],
  ["127.0.0.1", "http://localhost"],
  ["192.0.2.*", "http://192.0.2.other.example"],
])("%s does not name %s", ([pattern, url]) => {
  expect(check(pattern, url)).toThrow(/is not allowed: policy.hosts allows only/);
});

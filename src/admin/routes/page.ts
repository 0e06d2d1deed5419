import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { type Route, route } from "../route.js";

const PACKAGE = new URL("../../", import.meta.url);
const PAGE = "admin/page/";
/** The gateway's own modules that the page imports. They import nothing, and so run in a browser too. */
const SHARED = ["protocol/json.js", "telemetry/printable.js"];

const TYPES: Readonly<Record<string, string>> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".svg": "image/svg+xml",
};

const HEADERS = {
  "content-security-policy": [
    "default-src 'none'",
    ...["script", "style", "img", "connect"].map((kind) => `${kind}-src 'self'`),
    ...["base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
    // The browser then refuses to read any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join("; "),
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
};

/** One route for each file, so that no request ever names a path. Under `/assets` they lie as they do in the package. */
export function pageRoutes(): Route[] {
  const own = readdirSync(new URL(PAGE, PACKAGE)).filter((name) => /^\w[\w-]*\.(css|js|svg)$/.test(name));
  const assets = [...own.map((name) => PAGE + name), ...SHARED];
  return [fileRoute("/", `${PAGE}index.html`), ...assets.map((file) => fileRoute(`/assets/${file}`, file))];
}

function fileRoute(at: string, file: string): Route {
  const headers = { ...HEADERS, "content-type": `${TYPES[path.extname(file)]}; charset=utf-8` };
  return route({
    method: "get",
    path: at,
    open: true,
    handle: async () => new Response(await readFile(new URL(file, PACKAGE)), { headers }),
  });
}

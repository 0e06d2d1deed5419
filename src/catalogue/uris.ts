// A URI that two servers publish is exposed with its server's name in it.
import { PAGE_SCHEME } from "../protocol/apps.js";

/** `workgate:SERVER/URI` keeps a template a template. A page must keep its scheme, so it is `ui://workgate/SERVER/REST`. */
const QUALIFIED = /^(?:workgate:|(ui:\/\/)workgate\/)([^/]+)\/(.*)$/s;

export function qualify(server: string, uri: string): string {
  const name = encodeURIComponent(server);
  return uri.startsWith(PAGE_SCHEME)
    ? `${PAGE_SCHEME}workgate/${name}/${uri.slice(PAGE_SCHEME.length)}`
    : `workgate:${name}/${uri}`;
}

export function looksQualified(uri: string): boolean {
  return QUALIFIED.test(uri);
}

/** The server's own spelling, if the URI has this server's name in it. */
export function unqualify(server: string, uri: string): string | undefined {
  const [, scheme = "", name, rest = ""] = QUALIFIED.exec(uri) ?? [];
  return name === encodeURIComponent(server) ? scheme + rest : undefined;
}

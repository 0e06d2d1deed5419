import type { OAuthSettings } from "../../config/config.js";
import { isLoopback } from "../../platform/loopback.js";
import type { ServerDraft } from "./server-draft.js";

/** Reads an entry's `oauth`, or Cursor's `auth`. `more` holds the settings that its agent keeps outside that object. */
export function readOAuth(server: ServerDraft, callback: string | undefined, more: OAuthSettings = {}): void {
  const key = server.fields.has("auth") ? "auth" : "oauth";
  const value = server.fields.any(key);
  if (value === false) return void (server.entry.oauth = false);
  if (value === undefined || value === true) return setOAuth(server, more, callback);
  const oauth = server.fields.object(key);
  if (oauth.flag("enabled") === false) return void (server.entry.oauth = false);
  const text = (...keys: string[]): string | undefined => {
    const found = keys.map((name) => oauth.text(name)).find(Boolean);
    return found && server.translate(found);
  };
  const scopes = Array.isArray(oauth.any("scopes")) ? oauth.texts("scopes") : text("scopes", "scope")?.split(/ +/);
  const settings = {
    clientId: text("clientId", "client_id", "CLIENT_ID"),
    clientSecret: text("clientSecret", "client_secret", "CLIENT_SECRET"),
    scopes: more.scopes ?? scopes,
    callbackPort: oauth.number("callbackPort") ?? oauth.number("callback_port") ?? more.callbackPort,
    redirectUri: text("redirectUri", "redirect_uri", "callback_url") ?? more.redirectUri,
  };
  if (oauth.unread.length > 0) server.note(`these OAuth keys are not carried over: ${oauth.unread.join(", ")}.`);
  setOAuth(server, settings, callback);
  server.note(signInAgain(server));
}

/** A registered client accepts only the redirect that it was registered with, which is its agent's `callback`. */
export function setOAuth(server: ServerDraft, given: OAuthSettings, callback: string | undefined): void {
  const { clientId, callbackPort } = given;
  const settings = { ...given, redirectUri: given.redirectUri ?? (clientId && withPort(callback, callbackPort)) };
  const url = URL.canParse(settings.redirectUri ?? "") ? new URL(settings.redirectUri ?? "") : undefined;
  if (url?.protocol === "http:" && isLoopback(url.hostname)) {
    if (url.port !== "") settings.callbackPort = undefined;
  } else if (!settings.redirectUri?.includes("${")) {
    settings.redirectUri = undefined;
    if (clientId) {
      server.note("its OAuth client must also allow http://127.0.0.1/callback, or the address in oauth.redirectUri.");
      server.reasonToStay ??= "its OAuth client is registered for an address that workgate cannot listen on";
    }
  }
  if (!Object.values(settings).some(Boolean)) return;
  server.entry.oauth = settings;
  server.note(signInAgain(server));
}

function withPort(address: string | undefined, port: number | undefined): string | undefined {
  return address && port ? Object.assign(new URL(address), { port }).href : address;
}

function signInAgain({ name }: ServerDraft): string {
  return `sign in again, with \`workgate login ${name}\`.`;
}

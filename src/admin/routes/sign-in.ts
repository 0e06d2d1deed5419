// A link that signs a browser in to the status page. It holds a ticket and not the token, since any user of the machine can
// read the command line that starts a browser.
import { randomBytes } from "node:crypto";
import { z } from "zod";
import { sha256 } from "../../digest.js";
import { mcpUrlFor } from "../public-url.js";
import { type Route, route, type RouteDeps } from "../route.js";

export function signInRoutes({ services: { tickets }, listenForPage }: RouteDeps): Route[] {
  return [
    route({
      method: "post",
      path: "/v1/sign-in",
      describe: {
        operationId: "createSignInLink",
        summary: "A link that opens the status page signed in. It works once, for two minutes",
        status: 201,
        answer: z.object({ url: z.string() }),
      },
      async handle({ request }) {
        const ticket = randomBytes(32).toString("base64url");
        await tickets.keep(sha256(ticket), request.headers.get("authorization")?.trim().split(/\s+/).at(-1) ?? "");
        return { url: new URL(`sign-in?ticket=${ticket}`, (await listenForPage?.()) ?? mcpUrlFor(request)).href };
      },
    }),
    route({
      method: "get",
      path: "/sign-in",
      open: true,
      query: z.strictObject({ ticket: z.string() }),
      async handle({ query }) {
        const token = await tickets.take(sha256(query.ticket));
        // Without a good ticket, the page asks for the token.
        const location = token === undefined ? "./" : `./#token=${encodeURIComponent(token)}`;
        return new Response(null, { status: 303, headers: { location, "referrer-policy": "no-referrer" } });
      },
    }),
  ];
}

import type { Response } from "undici";
import { readBody } from "../../../http/body.js";
import { type ResultLimit } from "../../../protocol/agent-habits.js";
import { decoderOf, encodingNamed, formatOf } from "../../disk/encoding.js";
import { PAGE_BYTES } from "../../disk/page.js";
import { firstLines } from "../../lines.js";
import type { Answer } from "../../tool.js";

export async function describeResponse(response: Response, limit: ResultLimit): Promise<Answer> {
  const { status, statusText, url } = response;
  const headers = Object.fromEntries([...response.headers.keys()].map((name) => [name, response.headers.get(name)]));
  const head = [
    `${status} ${statusText} from ${url}`,
    ...Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
  ];
  const room = Math.min(PAGE_BYTES, Math.max(0, limit.bytes - Buffer.byteLength(head.join("\n"))));
  const start = await readBody(response.body, room);
  const bytes = firstLines(start.bytes, limit.lines - head.length);
  const truncated = bytes.length < start.size;
  const body = await decode(bytes, response.headers.get("content-type") ?? "", truncated);
  const lines = [
    ...head,
    "",
    body ?? "[The body is binary, and is not shown.]",
    ...(truncated && body !== undefined ? [`[Only the first ${bytes.length} bytes are shown.]`] : []),
  ];
  const content = body === undefined ? { binary: true } : { body };
  return { text: lines.join("\n"), data: { status, url, headers, ...content, truncated } };
}

/** Gives nothing for a body that is not text. */
async function decode(bytes: Buffer, contentType: string, truncated: boolean): Promise<string | undefined> {
  if (/^(?:image\/(?!svg)|audio\/|video\/|font\/|application\/(?:pdf|zip|gzip))/i.test(contentType)) return undefined;
  // As in a browser, a charset that is unknown counts as none.
  const declared = await encodingNamed(/charset="?([\w-]+)/i.exec(contentType)?.[1]).catch(() => undefined);
  const format = formatOf(bytes, declared);
  const text = format && decoderOf(format.encoding).decode(bytes.subarray(format.mark.length), { stream: truncated });
  return text?.includes("\0") ? undefined : text;
}

import type { Response } from "undici";
import type { Answer } from "../../tool.js";

const MOST_BYTES = 100_000;

export async function describeResponse(response: Response, url: URL): Promise<Answer> {
  const { status, statusText } = response;
  const headers = Object.fromEntries([...response.headers.keys()].map((name) => [name, response.headers.get(name)]));
  const { bytes, truncated } = await readStart(response);
  const body = decode(bytes, response.headers.get("content-type") ?? "", truncated);
  const lines = [
    `${status} ${statusText} from ${url.href}`,
    ...Object.entries(headers).map(([name, value]) => `${name}: ${value}`),
    "",
    body ?? "[The body is binary, and is not shown.]",
    ...(truncated && body !== undefined ? [`[Only the first ${MOST_BYTES} bytes are shown.]`] : []),
  ];
  const content = body === undefined ? { binary: true } : { body };
  return { text: lines.join("\n"), data: { status, url: url.href, headers, ...content, truncated } };
}

/** The bound applies after decompression, and leaving the loop ends the download. */
async function readStart({ body }: Response): Promise<{ bytes: Buffer; truncated: boolean }> {
  const chunks: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of (body ?? []) as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    length += chunk.length;
    if (length > MOST_BYTES) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(length, MOST_BYTES)), truncated: length > MOST_BYTES };
}

/** Gives nothing for a body that is not text. */
function decode(bytes: Buffer, contentType: string, truncated: boolean): string | undefined {
  if (/^(?:image\/(?!svg)|audio\/|video\/|font\/|application\/(?:pdf|zip|gzip))/i.test(contentType)) return undefined;
  const text = decoderFor(contentType).decode(bytes, { stream: truncated });
  return text.includes("\0") ? undefined : text;
}

function decoderFor(contentType: string): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(/charset="?([\w-]+)/i.exec(contentType)?.[1]);
  } catch {
    return new TextDecoder();
  }
}

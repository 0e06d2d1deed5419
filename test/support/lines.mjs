import { StringDecoder } from "node:string_decoder";

/** Hears each line of a stream. Node 24's `readline` also ends a line at U+2028 and U+2029, which JSON may hold. */
export function onLines(stream, hear) {
  const decoder = new StringDecoder();
  let partial = "";
  stream.on("data", (chunk) => {
    const lines = decoder.write(chunk).split(/[\r\n]/);
    lines[0] = partial + lines[0];
    partial = lines.pop();
    for (const line of lines) hear(line);
  });
  return stream.on("end", () => partial && hear(partial));
}

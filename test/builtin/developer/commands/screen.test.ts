import fc from "fast-check";
import { expect, test } from "vitest";
import { Screen } from "../../../../src/builtin/developer/commands/screen.js";

/** `null` stands for a look at the screen. */
function shown(pieces: (string | Buffer | null)[], isTty = false) {
  const chunks: Buffer[] = [];
  const screen = new Screen((chunk) => chunks.push(chunk));
  screen.isTty = isTty;
  for (const piece of pieces) {
    if (piece === null) screen.show();
    else screen.push(Buffer.from(piece));
  }
  screen.end();
  return Buffer.concat(chunks).toString();
}

const CASES: [string, string, string, boolean?][] = [
  ["colours", "\x1b[1;32mpass\x1b[0m \x1b[38;5;9mé😀\x1b(B\x1b[m\n", "pass é😀\n"],
  ["a title, a link and a bell", "\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\x07\n", "link\n"],
  ["a progress line", "a\n10%\r50%\r100%\nb", "a\n100%\nb"],
  ["a line that is wiped", "downloading\r\x1b[Kdone\n\x1b[?25lx\x1b[2K\x1b[1Gy\n", "done\ny\n"],
  ["a line that is partly overwritten", "abcdef\rXY\n", "XYcdef\n"],
  ["a last state with no line break", "1/2\r2/2\r", "2/2"],
  ["a spinner, and the bold of a manual", "wait |\b/\b-\bok\nN\bNA\bA\n", "wait ok\nNA\n"],
  ["line endings in a pipe", "a\r\nb\n\r\n\tc\0", "a\r\nb\n\r\n\tc\0"],
  ["line endings on a terminal", "a\r\nb\r\n", "a\nb\n", true],
  ["lines that are redrawn", "a 1%\r\nb 2%\r\n\x1b[2A\x1b[Ja done\r\nb done\r\n", "a done\nb done\n", true],
  ["a screen that is cleared", "first\r\n\x1b[H\x1b[2Jsecond\x1bcthird", "first\nsecond\nthird", true],
  ["a cursor that is put back", "n: \x1b71\x1b82\n", "n: 2\n"],
];

test.each(CASES)("%s, wherever the chunks are cut", (_name, raw, expected, isTty) => {
  const bytes = Buffer.from(raw);
  for (let cut = 0; cut <= bytes.length; cut++)
    expect(shown([bytes.subarray(0, cut), bytes.subarray(cut)], isTty)).toBe(expected);
});

test("a line that has been looked at is carried on, or follows again once it has changed", () => {
  expect(shown([">>> ", null, null, "1\n"])).toBe(">>> 1\n");
  expect(shown(["10%", null, "\r20%", "\r30%", null, "\r\x1b[K", null, "done\n"])).toBe("10%\n30%\ndone\n");
  expect(shown(["left 10", null, "\r\x1b[Kleft 1"])).toBe("left 10\nleft 1");
  expect(shown(["top\r\n1%\r\n", null, "\x1b[A2%\r\n"], true)).toBe("top\n1%\n2%\n");
});

test("plain text is never changed, however it is cut or looked at", () => {
  const line = fc.oneof(fc.constantFrom("\n", "\n\n", "é😀\t", "x".repeat(3000)), fc.string());
  const property = fc.property(fc.array(fc.option(line), { maxLength: 200 }), fc.boolean(), (pieces, isTty) => {
    expect(shown(pieces, isTty)).toBe(pieces.join(""));
  });
  fc.assert(property, { seed: 18, numRuns: 300 });
});

export interface Memory {
  readonly tags: readonly string[];
  readonly data: string;
}

interface StoredMemory extends Memory {
  /** Where its text lies in the file, with the blank lines after it. */
  readonly start: number;
  readonly end: number;
}

/**
 * Goose's format has no escaping: a blank line ends an entry, and a first line that starts with `#` holds its tags.
 * So a line that could pass for blank, or for one ended by CRLF, gains a space, which reading takes off again; and
 * data that starts with `#` always has a line of tags before it. Goose reads each such entry as one.
 */
export function formatMemory({ tags, data }: Memory): string {
  const heading = tags.length > 0 || /^[#\ufeff]/.test(data) ? [["#", ...tags].join(" ")] : [];
  const lines = data.split("\n").map((line) => (isPadded(`${line} `) ? `${line} ` : line));
  return `${[...heading, ...lines].join("\n")}\n\n`;
}

export function parseMemories(text: string): StoredMemory[] {
  const memories: StoredMemory[] = [];
  const add = (start: number, stop: number, end: number): void => {
    const lines = text.slice(start, stop).split(/\r?\n/);
    if (lines.at(-1) === "") lines.pop();
    if (lines[0] === "") lines.shift();
    if (lines.every((line) => line.trim() === "")) return;
    const tags = lines[0]?.startsWith("#") ? wordsOf(lines.shift()?.slice(1) ?? "") : [];
    memories.push({
      tags,
      data: lines.map((line) => (isPadded(line) ? line.slice(0, -1) : line)).join("\n"),
      start,
      end,
    });
  };
  let start = 0;
  for (const gap of text.matchAll(/\r?\n(?:\r?\n)+/g)) {
    add(start, gap.index, gap.index + gap[0].length);
    start = gap.index + gap[0].length;
  }
  add(start, text.length, text.length);
  return memories;
}

/** What must come between a file's text and a new entry, if someone has edited away the last blank line. */
export function separatorAfter(text: string): string {
  if (text === "" || /\n\r?\n$/.test(text.slice(-3))) return "";
  return text.endsWith("\n") ? "\n" : "\n\n";
}

export function wordsOf(text: string): string[] {
  return text.split(/\s+/).filter(Boolean);
}

function isPadded(line: string): boolean {
  return /(?:^|\r) +$/.test(line);
}

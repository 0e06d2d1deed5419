/** The hint is a courtesy, and must not hold the event loop. */
const MAX_EXAMINED = 1 << 20;
const MAX_LINE = 200;
const MAX_SHOWN = 2000;

/** The lines of `text` that are most like `search`, to show why a search failed. */
export function nearestText(text: string, search: string): { line: number; text: string } | undefined {
  const lines = text.slice(0, MAX_EXAMINED).split("\n");
  const wanted = search.slice(0, MAX_SHOWN).trimEnd().split("\n").map(squeezed);
  const longest = wanted.reduce((best, line) => (line.length > best.length ? line : best));
  const pairs = pairsOf(longest);
  const anchor = wanted.indexOf(longest);
  const offsets = new Map(wanted.map((line, offset) => [line, offset]));
  offsets.delete("");

  // Each line votes for where the search would start: fully if it is one of its lines, in part if it is like the longest.
  const votes = new Float32Array(lines.length);
  const vote = (start: number, weight: number): void => {
    votes[Math.max(0, start)] = (votes[Math.max(0, start)] ?? 0) + weight;
  };
  for (const [index, line] of lines.map(squeezed).entries()) {
    const offset = offsets.get(line);
    if (offset !== undefined) vote(index - offset, 1);
    else if (index >= anchor) vote(index - anchor, likeness(pairs, pairsOf(line)));
  }
  const best = votes.reduce((leader, weight, index) => (weight > (votes[leader] ?? 0) ? index : leader), 0);
  if ((votes[best] ?? 0) < 0.2) return undefined;
  return {
    line: best + 1,
    text: lines
      .slice(best, best + wanted.length)
      .join("\n")
      .slice(0, MAX_SHOWN),
  };
}

function squeezed(line: string): string {
  return line.slice(0, MAX_LINE).replace(/\s+/g, "").toLowerCase();
}

function pairsOf(line: string): Set<number> {
  const pairs = new Set<number>();
  for (let index = 1; index < line.length; index++)
    pairs.add((line.charCodeAt(index - 1) << 14) ^ line.charCodeAt(index));
  return pairs;
}

function likeness(wanted: Set<number>, found: Set<number>): number {
  let shared = 0;
  for (const pair of found) if (wanted.has(pair)) shared++;
  // A search is often a part of a line, so what else the line holds counts for less.
  return shared === 0 ? 0 : shared / (wanted.size + (found.size - shared) / 4);
}

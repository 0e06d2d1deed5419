import { createRequire } from "node:module";

/** Counts the insertions, deletions, changes and swaps of neighbours that turn one word into the other. */
type Distance = (from: string, to: string) => { steps: number };

/** What to tell someone who wrote `word` where only `known` words will do. */
export function suggestion(word: string, known: readonly string[]): string {
  const plain = (text: string): string =>
    text
      .slice(0, 64)
      .toLowerCase()
      .replace(/[\s_-]/g, "");
  const distance = createRequire(import.meta.url)("damerau-levenshtein") as Distance;
  const written = plain(word);
  const [nearest] = known
    .map((candidate) => {
      const edits = distance(written, plain(candidate)).steps;
      const isPart = written.length > 2 && (plain(candidate).includes(written) || written.includes(plain(candidate)));
      return { candidate, edits, isNear: isPart || edits <= Math.max(1, candidate.length / 3) };
    })
    .filter(({ isNear }) => isNear)
    .sort((a, b) => a.edits - b.edits);
  return nearest ? `Did you mean "${nearest.candidate}"?` : `Use one of: ${known.join(", ")}.`;
}

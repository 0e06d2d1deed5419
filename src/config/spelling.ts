/** What to tell someone who wrote `word` where only `known` words will do. */
export function suggestion(word: string, known: readonly string[]): string {
  const plain = (text: string): string =>
    text
      .slice(0, 64)
      .toLowerCase()
      .replace(/[\s_-]/g, "");
  const written = plain(word);
  const [nearest] = known
    .map((candidate) => {
      const edits = distance(written, plain(candidate));
      const isPart = written.length > 2 && (plain(candidate).includes(written) || written.includes(plain(candidate)));
      return { candidate, edits, isNear: isPart || edits <= Math.max(1, candidate.length / 3) };
    })
    .filter(({ isNear }) => isNear)
    .sort((a, b) => a.edits - b.edits);
  return nearest ? `Did you mean "${nearest.candidate}"?` : `Use one of: ${known.join(", ")}.`;
}

/** The number of insertions, deletions, changes and swaps of neighbours that turn one word into the other. */
function distance(from: string, to: string): number {
  const rows: number[][] = [];
  const at = (row: number, column: number): number => rows[row]?.[column] ?? Infinity;
  for (let i = 0; i <= from.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= to.length; j++) {
      const changed = at(i - 1, j - 1) + (from[i - 1] === to[j - 1] ? 0 : 1);
      const swapped = from[i - 1] === to[j - 2] && from[i - 2] === to[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, changed, swapped));
    }
  }
  return at(from.length, to.length);
}

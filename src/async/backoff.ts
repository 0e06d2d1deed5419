/** The pause before the next try: `firstMs` after no earlier failure, doubling with each one, up to `maxMs`. */
export function backoffMs(earlierFailures: number, firstMs: number, maxMs: number): number {
  return Math.min(maxMs, firstMs * 2 ** earlierFailures);
}

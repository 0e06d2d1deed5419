/**
 * Whether all of `text` matches a pattern in which `*` is any run of characters and `?` is any one.
 * `isLiteral` names the places in the pattern at which those two stand only for themselves.
 */
export function matchesGlob(pattern: string, text: string, isLiteral?: (index: number) => boolean): boolean {
  // Only the last star is ever retried, so no pattern takes more than quadratic time.
  let inPattern = 0;
  let inText = 0;
  let star = -1;
  let starMatchedUpTo = 0;
  const widthAt = (index: number): number => ((text.codePointAt(index) ?? 0) > 0xffff ? 2 : 1);
  while (inText < text.length) {
    const expected = pattern[inPattern];
    const isWild = (expected === "*" || expected === "?") && !isLiteral?.(inPattern);
    if (isWild && expected === "*") {
      star = inPattern++;
      starMatchedUpTo = inText;
    } else if (isWild || expected === text[inText]) {
      inText += isWild ? widthAt(inText) : 1;
      inPattern++;
    } else if (star >= 0) {
      inPattern = star + 1;
      starMatchedUpTo += widthAt(starMatchedUpTo);
      inText = starMatchedUpTo;
    } else return false;
  }
  while (pattern[inPattern] === "*" && !isLiteral?.(inPattern)) inPattern++;
  return inPattern === pattern.length;
}

import { forEachChild } from "unbash";
import type * as Bash from "unbash";
import { type Argument, argumentOf, computedArgument, literalArgument } from "./argument.js";
import type { Objection } from "./reading.js";

export function commandArgumentOf(node: Bash.CommandArgument): Argument {
  if (node.type === "Word") return argumentOf(node);
  const value = node.value.type === "Word" && !node.append ? argumentOf(node.value) : undefined;
  const prefix = `${node.name}=${value?.prefix ?? ""}`;
  if (value?.literal !== undefined) return { ...literalArgument(prefix, node.text), path: undefined };
  return computedArgument(node.text, { prefix });
}

/** The text that a here-document or here-string gives a command as its standard input. */
export function inputOf({ redirects }: Bash.Command): Argument | undefined {
  const last = redirects.findLast(({ operator, descriptor }) =>
    descriptor ? descriptor.type === "FileDescriptor" && descriptor.value === 0 : operator.startsWith("<"),
  );
  if (last?.type === "HereString") return last.target && argumentOf(last.target);
  if (last?.type !== "HereDoc") return undefined;
  const { text } = last.body;
  if (!last.delimiter?.quoted && /[$`\\]/.test(text)) return computedArgument(text);
  return literalArgument(last.operator === "<<-" ? text.replace(/^\t+/gm, "") : text);
}

/** Syntax in which a POSIX shell, such as dash, would find other commands than bash does. */
export function differsInSh(node: Bash.SyntaxNode): boolean {
  if (node.type === "Command") {
    const both = node.redirects.find(({ operator }) => operator.startsWith("&"));
    return both !== undefined && node.args.some(({ pos }) => pos > both.pos);
  }
  if (node.type === "AnsiCQuoted") return node.text.includes("\\'");
  if (node.type === "ArithmeticExpansion") return node.text.startsWith("$[");
  return node.type === "ArithmeticCommand" || node.type === "TestCommand";
}

/** The odd forms in which bash has been seen to run a command that the parser takes for text, each with its reason. */
export function ambiguityOf(node: Bash.SyntaxNode): Objection | undefined {
  if (node.type === "Word" && /\$(?:\\\n)+["']/.test(node.text)) {
    return { text: node.text, reason: "a line break parts `$` from its quotes" };
  }
  if (isPlain(node)) {
    return hidesExpansion(node.text)
      ? { text: node.text, reason: "it holds an expansion in an unusual form" }
      : undefined;
  }
  switch (node.type) {
    case "Assignment":
      if (node.value.type !== "Word" || !node.value.text.startsWith("(")) return undefined;
      return { text: node.text, reason: "text follows the parenthesis that ends an array" };
    case "HereDocBody":
      // As in `${a:-'$(command)'}`.
      if (!holds(node, (part) => part.type === "SingleQuoted" && /[$`]/.test(part.value))) return undefined;
      return { text: node.text, reason: "single quotes do not hold in a here-document" };
    case "ParameterExpansion":
      if (!holds(node, isReadTwice, "ParameterExpansion")) return undefined;
      return { text: node.text, reason: "bash may undo the quoting inside ${…}. Use a variable for that part" };
    case "ArithmeticExpansion":
    case "ArithmeticCommand": {
      const text = node.type === "ArithmeticCommand" ? node.body : node.text;
      // A comment can hide a parenthesis, which makes subshells of it.
      return /(?:^|[\s();&|<>])#/.test(text) ? { text, reason: "bash may not take it for arithmetic" } : undefined;
    }
    default:
      return undefined;
  }
}

function isPlain(node: Bash.SyntaxNode): node is Bash.Word | Bash.LiteralPart {
  return node.type === "Literal" || (node.type === "Word" && !node.parts);
}

/** Whether text that the parser left whole has an expansion in it, as `$name` broken across two lines has. */
function hidesExpansion(text: string): boolean {
  const sign = /`|\$[\w({[@*]/;
  return /[$`]/.test(text) && sign.test(text.replace(/\\./gs, (escape) => (escape === "\\\n" ? "" : " ")));
}

function isReadTwice(part: Bash.SyntaxNode): boolean {
  if (part.type === "ProcessSubstitution") return true;
  if (isPlain(part)) return /[<>]\(/.test(part.text);
  if (part.type === "AnsiCQuoted") return /[$`}"'\\]|[<>]\(/.test(part.value);
  return part.type === "CommandExpansion" && part.text.startsWith("`") && part.text.includes("\\");
}

/** Looks among the parts of a word, but not inside its commands, nor inside parts of the type `apart`. */
function holds(node: Bash.SyntaxNode, test: (part: Bash.SyntaxNode) => boolean, apart?: string): boolean {
  let found = false;
  forEachChild(node, (child) => {
    found ||= test(child) || (child.type !== "CommandExpansion" && child.type !== apart && holds(child, test, apart));
  });
  return found;
}

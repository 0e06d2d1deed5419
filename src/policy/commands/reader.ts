import { forEachChild, parse } from "unbash";
import type * as Bash from "unbash";
import { type Argument, argumentOf } from "./argument.js";
import { refuseRunaway, withinBounds } from "./effort.js";
import { Programs, type Shell, subshell } from "./programs.js";
import { type Reading, TooComplex, UNKNOWN } from "./reading.js";
import { ambiguityOf, commandArgumentOf, differsInSh, inputOf } from "./syntax.js";
import { pathsPrintedBy } from "./utilities.js";
import { Variables } from "./variables.js";

export interface ReadOptions {
  readonly cwd: string | undefined;
  /** The shell keeps its variables from line to line. */
  readonly persistent?: boolean;
  /** More text may follow, so each line must be complete in itself. */
  readonly streamed?: boolean;
  /** For a first try, which throws `TooSlow` if it takes longer. */
  readonly mostMs?: number | undefined;
}

const DEEPEST_SYNTAX = 400;
const SUBSHELLS = new Set(["CommandExpansion", "ProcessSubstitution", "ArithmeticCommandExpansion", "Subshell"]);
const COMPARES_NUMBERS = /^-(?:eq|ne|lt|le|gt|ge)$/;

/** Reads lines that one shell runs in turn. It throws `TooComplex` for what it cannot finish. */
export function readLines(lines: readonly string[], options: ReadOptions): Reading {
  return new Reader(options).read(lines);
}

class Reader {
  private readonly reading: Reading = { invocations: [], redirections: [] };
  private readonly variables: Variables;
  private readonly programs: Programs;
  private depth = 0;
  private source = "";

  constructor(private readonly options: ReadOptions) {
    this.variables = new Variables(this.reading, options.persistent ?? false);
    this.programs = new Programs(this.reading, this.variables, (code, shell) => this.readCode(code, shell));
  }

  read(lines: readonly string[]): Reading {
    const shell: Shell = { dialect: "bash", depth: 0, directory: { path: this.options.cwd } };
    const readAll = (): void => {
      for (const line of lines) this.readCode(line, shell);
    };
    withinBounds(lines.join("\n"), readAll, this.options.mostMs);
    this.variables.conclude();
    return this.reading;
  }

  private readCode(code: string, shell: Shell): void {
    const outer = this.source;
    this.source = code;
    if (code.includes("\0")) this.refuse(code, "it holds a NUL character");
    refuseRunaway(code);
    this.visit(parse(code), shell);
    this.source = outer;
  }

  private refuse(text: string, reason: string): void {
    this.reading.unreadable ??= { text, reason };
  }

  private visit(node: Bash.SyntaxNode, shell: Shell, piped?: Argument): void {
    if (++this.depth > DEEPEST_SYNTAX) throw new TooComplex();
    if (shell.dialect === "sh" && differsInSh(node)) {
      this.refuse(this.source, "sh may read this syntax differently from bash. Use bash -c");
    }
    this.reading.unreadable ??= ambiguityOf(node);
    this.note(node, shell);
    if (node.type === "Redirected") {
      for (const child of [...node.redirects, node.command]) this.visit(child, shell);
    } else if (node.type === "Pipeline" && node.commands.length > 1) {
      for (const [at, command] of node.commands.entries()) {
        this.visit(command, { ...shell }, outputOf(node.commands[at - 1]));
      }
    } else {
      const inner = shellFor(node, shell);
      forEachChild(node, (child) => this.visit(child, inner));
    }
    if (node.type === "Command" && node.name) {
      const input = node.redirects.some(({ operator }) => operator.startsWith("<")) ? inputOf(node) : piped;
      this.programs.run([node.name, ...node.args].map(commandArgumentOf), shell, input);
    }
    this.depth--;
  }

  private note(node: Bash.SyntaxNode, shell: Shell): void {
    const { variables } = this;
    switch (node.type) {
      case "Script": {
        const { errors = [] } = node;
        if (errors.some(({ message }) => message.includes("nesting"))) throw new TooComplex();
        const [error] = errors;
        if (error) this.refuse(this.source, `it has a syntax error (${error.message})`);
        return;
      }
      case "CommandExpansion":
      case "ProcessSubstitution":
      case "ArithmeticCommandExpansion":
        if (!node.script) throw new TooComplex();
        if (node.type === "ArithmeticCommandExpansion") variables.evaluate(node.text);
        return;
      case "Redirect":
        return this.noteRedirect(node, shell);
      case "HereDoc":
        if (this.options.streamed && !node.closing) this.refuse(this.source, "its here-document does not end");
        if (!node.body.parts) variables.quote(node.body.text);
        return;
      case "Assignment":
        if (node.index) variables.evaluate(node.index.text, node.text);
        if (node.value.type === "ArrayValue") return this.noteElements(node.name, node.value.elements);
        // What is appended may complete what the variable already holds.
        return variables.assign(node.name, node.append ? undefined : argumentOf(node.value).literal, node.value.text);
      case "For":
      case "Select":
        if (!node.wordlist) variables.assign(node.name.value, undefined);
        return this.noteElements(node.name.value, node.wordlist ?? []);
      case "Coproc":
        if (node.name) variables.assign(node.name.value, undefined);
        if (node.name?.parts) this.refuse(node.name.text, "the name of the coprocess is computed");
        return;
      case "FileDescriptorVariable":
        if (node.name.includes("[")) this.refuse(node.name, "bash evaluates this subscript");
        return variables.assign(node.name, undefined, "0");
      case "ParameterExpansion":
        return this.noteParameter(node);
      case "ArithmeticWord":
        return variables.evaluate(node.value);
      case "TestBinary":
        if (!COMPARES_NUMBERS.test(node.operator)) return;
        for (const side of [node.left, node.right]) variables.evaluate(side.text);
        return;
      case "TestUnary":
        if (node.operator === "-v" && !/^\w+$/.test(node.operand.text)) variables.evaluate(node.operand.text);
        return;
      case "Word":
        return variables.quote(node.parts ? argumentOf(node).prefix : node.value);
      case "Literal":
      case "SingleQuoted":
      case "AnsiCQuoted":
        return variables.quote(node.value);
    }
  }

  private noteElements(name: string, elements: readonly Bash.Word[]): void {
    if (elements.length === 0) this.variables.assign(name, "");
    for (const word of elements) {
      if (word.text.startsWith("[")) this.variables.evaluate(word.text.slice(0, word.text.lastIndexOf("=") + 1));
      this.variables.assign(name, argumentOf(word).literal, word.text);
    }
  }

  private noteParameter({ text, parameter, prefix, index, operation }: Bash.ParameterExpansionPart): void {
    const listsAll = index?.text === "@" || index?.text === "*" || operation?.type === "Names";
    if (index && !listsAll) this.variables.evaluate(index.text, text);
    if (prefix === "!" && (!listsAll || (index && operation))) this.variables.evaluate(UNKNOWN, text);
    if (operation?.type === "Slice") {
      for (const word of [operation.offset, operation.length]) this.variables.evaluate(word?.text ?? "", text);
    } else if (operation?.type === "Default" && operation.operator.endsWith("=")) {
      if (prefix === "!") this.refuse(text, "it sets a variable whose name is computed");
      this.variables.assign(parameter, argumentOf(operation.operand).literal);
    } else if (operation?.type === "Transform" && operation.operand.value.includes("P")) {
      this.refuse(text, "it runs the substitutions in a variable's value");
    } else if (operation?.type === "Unknown") this.refuse(text, "bash has no such expansion");
  }

  private noteRedirect({ operator, target }: Bash.Redirect, { directory }: Shell): void {
    const path = target && argumentOf(target).path;
    // Bash expands the word after `>&` a second time when it is not a number.
    if (operator === ">&" && target && !/^[\w./-]+$/.test(path ?? "")) this.variables.evaluate(UNKNOWN, target.text);
    if (!path || operator === "<&" || (operator === ">&" && /^\d*-?$/.test(path))) return;
    this.reading.redirections.push({ path, directory, access: operator === "<" ? "read" : "write" });
  }
}

function outputOf(node: Bash.SyntaxNode | undefined): Argument | undefined {
  if (node?.type !== "Command" || !node.name) return undefined;
  return pathsPrintedBy([node.name, ...node.args].map(commandArgumentOf));
}

/** The shell in which a node's children run. A `cd` in a copy is forgotten with it. */
function shellFor(node: Bash.SyntaxNode, shell: Shell): Shell {
  if (SUBSHELLS.has(node.type)) return subshell(shell);
  const apart = node.type === "Function" || node.type === "Coproc" || (node.type === "Statement" && node.background);
  return apart ? { ...shell } : shell;
}

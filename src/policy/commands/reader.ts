import { forEachChild, parse } from "unbash";
import type * as Bash from "unbash";
import { type Argument, argumentOf } from "./argument.js";
import { refuseRunaway, withinBounds } from "./parse-limits.js";
import { Literals, lastingAssignments, NOTHING_KNOWN } from "./literals.js";
import { Programs, type Shell, subshell } from "./programs.js";
import { type Reading, TooComplex, UNKNOWN } from "./reading.js";
import { ambiguityOf, differsInSh, inputOf } from "./syntax.js";
import { pathsPrintedBy } from "./utilities.js";
import { Variables } from "./variables.js";

export interface ReadOptions {
  readonly cwd: string | undefined;
  /** The shell keeps its variables from line to line. */
  readonly persistent?: boolean;
  /** Variables that the line sets to literal text are followed. This needs a shell that no earlier line has altered. */
  readonly followsVariables?: boolean;
  /** More text may follow, so each line must be complete in itself. */
  readonly streamed?: boolean;
  /** For a first try, which throws `TooSlow` if it takes longer. */
  readonly maxMs?: number | undefined;
}

const MAX_SYNTAX_DEPTH = 400;
const SUBSHELLS = new Set(["CommandExpansion", "ProcessSubstitution", "ArithmeticCommandExpansion", "Subshell"]);
const PLAIN_IFS = /^IFS=(?:[^$`]*|\$'[^']*')$/;
const COMPARES_NUMBERS = /^-(?:eq|ne|lt|le|gt|ge)$/;

/** Reads lines that one shell runs in turn. It throws `TooComplex` for what it cannot finish. */
export function readLines(lines: readonly string[], options: ReadOptions): Reading {
  let earlier: Literals | undefined;
  for (let attempt = 0; ; attempt++) {
    const literals = new Literals(attempt < 2 && (options.followsVariables ?? false), earlier);
    const reading = new Reader(options, literals).read(lines);
    // A function or a trap may source its file at any later point.
    const isAltered = reading.altersVariables ?? (literals.hasSourced && reading.leavesCode);
    if (!literals.wasUsed || (literals.held && !isAltered)) return reading;
    earlier = literals;
  }
}

class Reader {
  private readonly reading: Reading = { invocations: [], redirections: [] };
  private readonly variables: Variables;
  private readonly programs: Programs;
  private depth = 0;
  private source = "";
  /** The script that was parsed last, whose positions count in `source`. */
  private root: Bash.ParsedScript | undefined;

  constructor(
    private readonly options: ReadOptions,
    private readonly literals: Literals,
  ) {
    this.variables = new Variables(this.reading, options.persistent ?? false, literals);
    this.programs = new Programs(this.reading, this.variables, (code, shell) => this.readCode(code, shell));
  }

  read(lines: readonly string[]): Reading {
    const shell: Shell = { dialect: "bash", depth: 0, directory: { path: this.options.cwd } };
    const readAll = (): void => {
      for (const line of lines) this.readCode(line, shell);
    };
    withinBounds(lines.join("\n"), readAll, this.options.maxMs);
    this.variables.conclude();
    return this.reading;
  }

  private readCode(code: string, shell: Shell): void {
    const [outer, known] = [this.source, this.literals.known];
    [this.source, this.literals.known] = [code, NOTHING_KNOWN];
    if (code.includes("\0")) this.refuse(code, "it holds a NUL character");
    refuseRunaway(code);
    this.root = parse(code);
    this.visit(this.root, shell);
    [this.source, this.literals.known] = [outer, known];
  }

  private refuse(text: string, reason: string): void {
    this.reading.unreadable ??= { text, reason };
  }

  private visit(node: Bash.SyntaxNode, shell: Shell, piped?: Argument): void {
    if (++this.depth > MAX_SYNTAX_DEPTH) throw new TooComplex();
    if (shell.dialect === "sh" && differsInSh(node)) {
      this.refuse(this.source, "sh may read this syntax differently from bash. Use bash -c");
    }
    this.reading.unreadable ??= ambiguityOf(node);
    this.note(node, shell);
    this.visitChildren(node, shell);
    if (node.type === "Command") this.runCommand(node, shell, piped);
    this.depth--;
  }

  /** What a child sets stays known only for the parts that cannot run without it, in the same shell. */
  private visitChildren(node: Bash.SyntaxNode, shell: Shell): void {
    const { literals } = this;
    let { known } = literals;
    const visitApart = (child: Bash.SyntaxNode, inner: Shell, piped?: Argument): void => {
      // An exported function may run in a shell that has none of this one's variables.
      if (node.type === "Function") literals.known = NOTHING_KNOWN;
      if (node.type === "For" && child === node.body) literals.set(node.name.value, this.valuesOf(node.wordlist ?? []));
      this.visit(child, inner, piped);
      literals.known = known;
    };
    if (node.type === "Script") this.visitScript(node, shell);
    else if (node.type === "CompoundList" || (node.type === "Statement" && !node.background)) {
      forEachChild(node, (child) => this.visit(child, shell));
    } else if (node.type === "AndOr") {
      const firstOr = node.operators.indexOf("||");
      for (const [at, command] of node.commands.entries()) {
        if (firstOr >= 0 && at > firstOr) literals.known = known;
        this.visit(command, shell);
        if (at === 0) ({ known } = literals);
      }
      literals.known = known;
    } else if (node.type === "Redirected") {
      for (const child of [...node.redirects, node.command]) visitApart(child, shell);
    } else if (node.type === "Pipeline" && node.commands.length > 1) {
      for (const [at, command] of node.commands.entries())
        visitApart(command, { ...shell }, this.outputOf(node.commands[at - 1]));
    } else {
      const inner = shellFor(node, shell);
      // The `IFS=` of `IFS= read` holds for that builtin alone.
      const isForRead = (child: Bash.SyntaxNode): boolean =>
        node.type === "Command" &&
        node.name?.text === "read" &&
        child.type === "Assignment" &&
        PLAIN_IFS.test(child.text);
      forEachChild(node, (child) => {
        if (!isForRead(child)) visitApart(child, inner);
      });
    }
  }

  /** After some errors bash skips the rest of a line and goes on, so only a line's leading assignments are sure to outlast it. */
  private visitScript(script: Bash.ParsedScript, shell: Shell): void {
    const { literals, source } = this;
    const isRoot = script === this.root;
    let [lasting, isLeading] = [literals.known, true];
    for (const [at, statement] of script.commands.entries()) {
      const before = script.commands[at - 1];
      if (before && (isRoot ? source.slice(before.pos, statement.pos) : source).includes("\n")) {
        literals.known = lasting;
        isLeading = isRoot && /^(?![^]*\\\n)[^]*\n/.test(source.slice(before.end, statement.pos));
      }
      this.visit(statement, shell);
      const assignments = statement.background ? [] : lastingAssignments(statement.command);
      isLeading &&=
        assignments.length > 0 &&
        assignments.every(({ name, text }) => literals.known.has(name) && !/[(`[]|\$\{/.test(text));
      if (isLeading) lasting = literals.known;
    }
  }

  private runCommand(node: Bash.Command, shell: Shell, piped: Argument | undefined): void {
    const assigned = lastingAssignments(node).map((each) => [each.name, this.literals.valueOf(each)] as const);
    const input = node.redirects.some(({ operator }) => operator.startsWith("<")) ? inputOf(node) : piped;
    this.programs.run(this.wordsOf(node), shell, input);
    for (const [name, value] of assigned) this.literals.set(name, [value]);
  }

  private wordsOf({ name, args }: Bash.Command): Argument[] {
    return name ? [name, ...args].flatMap((word) => this.literals.argumentsOf(word)) : [];
  }

  private valuesOf(words: readonly Bash.Word[]): (string | undefined)[] {
    return words.flatMap((word) => this.literals.argumentsOf(word)).map(({ literal }) => literal);
  }

  private outputOf(node: Bash.SyntaxNode | undefined): Argument | undefined {
    return node?.type === "Command" ? pathsPrintedBy(this.wordsOf(node)) : undefined;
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
        if (node.value.type === "Word")
          return variables.assign(node.name, this.literals.valueOf(node), node.value.text);
        this.literals.note(node.name, undefined);
        return this.noteElements(node.name, node.value.elements);
      case "Function":
        this.reading.leavesCode = true;
        // Variables are followed through these two builtins.
        if (/^(?:export|read)$/.test(node.name.value)) this.reading.altersVariables = true;
        return;
      case "For":
      case "Select":
        if (node.type === "Select") this.literals.note(node.name.value, undefined);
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
      for (const value of this.valuesOf([word])) this.variables.assign(name, value, word.text);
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

/** The shell in which a node's children run. A `cd` in a copy is forgotten with it. */
function shellFor(node: Bash.SyntaxNode, shell: Shell): Shell {
  if (SUBSHELLS.has(node.type)) return subshell(shell);
  const apart = node.type === "Function" || node.type === "Coproc" || (node.type === "Statement" && node.background);
  return apart ? { ...shell } : shell;
}

import type { Literals } from "./literals.js";
import type { Objection, Reading } from "./reading.js";
import { isStream, REWRITING_SETTINGS } from "./shells.js";

const anyOf = (names: string): RegExp => new RegExp(`^(?:${names.trim().split(/\s+/).join("|")})$`);

const REBINDING = anyOf("BASH_ALIASES BASH_CMDS BASH_FUNC_.* PROMPT_COMMAND histchars");
/** Bash expands these once more when it uses them. */
const EXPANDED = anyOf("PS[0-4] BASH_ENV ENV MAILPATH");
const INTEGER = anyOf("S?RANDOM SECONDS OPTIND HISTCMD LINENO BASHPID MAILCHECK");
const HELPER = anyOf("\\w*PAGER \\w*EDITOR VISUAL BROWSER \\w*_ASKPASS");
const CHANGES_WHAT_RUNS =
  anyOf(`PATH EXECIGNORE BASH_\\w+ BASHOPTS SHELLOPTS ENV SHELL ZDOTDIR FPATH HOME XDG_CONFIG_\\w+
  LD_\\w+ DYLD_\\w+ GCONV_PATH OPENSSL_(?:CONF|ENGINES|MODULES) TEXTDOMAIN(?:DIR)? LESS(?:OPEN|CLOSE|KEY\\w*)? MANOPT
  GIT_(?:SSH\\w*|CONFIG\\w*|EXEC_PATH|EXTERNAL_DIFF|PROXY_COMMAND|DIR|COMMON_DIR|TEMPLATE_DIR|ALLOW_PROTOCOL)
  NODE_(?:OPTIONS|PATH) npm_config_\\w+ NPM_CONFIG_\\w+ PYTHON(?:PATH|HOME|STARTUP|USERBASE|BREAKPOINT|WARNINGS)
  PERL(?:5OPT|5LIB|LIB|5DB) RUBY(?:OPT|LIB) _?JAVA_(?:TOOL_)?OPTIONS JDK_JAVA_OPTIONS CLASSPATH RUSTC\\w*
  CARGO_(?:HOME|BUILD_RUSTC\\w*|TARGET_\\w+_(?:RUNNER|LINKER)) GOFLAGS CC CXX MAKEFLAGS MAKEFILES
  RIPGREP_CONFIG_PATH TAR_OPTIONS RSYNC_RSH`);

const NUMERIC = /^"?(?:-?\d*|\$\(\([^$`]*\)\)|\{-?\d+\.\.-?\d+(?:\.\.\d+)?\})"?$/;
/** Expansions that always give a number. */
const COUNTS = /\$\{#\w+(?:\[[@*]\])?\}|\$[#?$!]|\$\(\(/g;
/** Any expansion but that of a plain variable, standing by itself. */
const OPAQUE = /[`'\\]|\$(?![A-Za-z_]|\{[A-Za-z_]\w*\})|[\w}]"*\$|[}]"*\w|\w"+\w/;
const SUBSTITUTION = /\$\(|`|\[\$/;
const IN_SUBSCRIPT = /\[[^[\]]*(?:\$\(|`)/;

/**
 * Follows what a line puts in variables. Bash runs the substitution in `x='a[$(cmd)]'` as soon as `x` is used as a
 * number, so text that is evaluated matters as well as text that is run.
 */
export class Variables {
  private readonly holdingText = new Set<string>();
  private readonly evaluated = new Map<string, string>();
  private opaque: string | undefined;
  private quotesCode = false;

  constructor(
    private readonly reading: Reading,
    /** Earlier lines may have set variables, and later ones may use these. */
    private readonly persistent: boolean,
    readonly literals: Literals,
  ) {}

  /** `written` is the value as it stands in the line, which may show that a computed one is a number. */
  assign(name: string, value: string | undefined, written = value): void {
    this.literals.note(name, value);
    if (name === "IFS") this.reading.altersVariables = true;
    const numeric = written !== undefined && NUMERIC.test(written);
    if (!numeric) this.holdingText.add(name);
    if (!numeric && INTEGER.test(name)) this.opaque ??= name;
    if (hidesCode(name, value) || (this.persistent && IN_SUBSCRIPT.test(value ?? ""))) {
      this.reading.unreadable ??= { text: name, reason: "bash may run what this variable holds" };
    }
    if (CHANGES_WHAT_RUNS.test(name) || (HELPER.test(name) && !/^(?:cat|true|:|)$/.test(value ?? "?"))) {
      this.reading.unlisted ??= { text: name, reason: "setting this variable changes what runs" };
    }
  }

  evaluate(expression: string, context = expression): void {
    const rest = expression.replace(COUNTS, "0 ");
    if (OPAQUE.test(rest)) this.opaque ??= context;
    else for (const [name] of rest.matchAll(/(?<![\w#])[A-Za-z_]\w*/g)) this.evaluated.set(name, context);
  }

  /** Notes text that is data where it stands. */
  quote(text: string): void {
    this.quotesCode ||= SUBSTITUTION.test(text);
  }

  /** Call it once the whole line is read, since a loop or a function may use a variable above its assignment. */
  conclude(): void {
    const text = this.opaque ?? [...this.evaluated].find(([name]) => !this.isNumber(name))?.[1];
    // Arithmetic can assign to any variable that it names, and text that is evaluated can name any.
    for (const name of this.evaluated.keys()) this.literals.note(name, undefined);
    if (text === undefined) return;
    this.reading.altersVariables = true;
    const objection: Objection = {
      text,
      reason: "bash evaluates a value here as a number or a name, and would run a command hidden in it",
    };
    this.reading.unlisted ??= objection;
    if (this.quotesCode) this.reading.unreadable ??= objection;
  }

  private isNumber(name: string): boolean {
    if (this.holdingText.has(name)) return false;
    // Bash fills many upper-case variables with text by itself.
    return INTEGER.test(name) || (!this.persistent && /^[a-z]/.test(name));
  }
}

function hidesCode(name: string, value: string | undefined): boolean {
  if (name === "SHELLOPTS") return value === undefined || REWRITING_SETTINGS.test(value);
  if (name === "ENV" && value === undefined) return false;
  if (!EXPANDED.test(name)) return REBINDING.test(name);
  return value === undefined || /`|\\\d|\$(?!\w|\{\w+\})/.test(value) || (name === "BASH_ENV" && isStream(value));
}

import { partsOf, type Setting } from "./settings.js";

const words = (text: string): string[] => text.trim().split(/\s+/);

/** Sections in which no key names a program, or a file that git would write. */
const HARMLESS_SECTIONS = words(`
  add advice am apply author bisect blame branch checkout clean clone color column commit committer feature fetch fsck
  gitflow grep i18n index log mailinfo mailmap notes pack push rebase repack rerere reset revert showbranch sparse
  splitindex stash status tag transfer user versionsort worktree`);

/** In git's other sections only these are harmless, so a key that a later git adds is refused. `*` is any subsection. */
const HARMLESS_KEYS: Record<string, string[]> = {
  core: words(`
    abbrev attributesfile autocrlf bigfilethreshold checkstat commentchar commentstring commitgraph compression eol
    excludesfile filemode ignorecase logallrefupdates longpaths multipackindex precomposeunicode preloadindex quotepath
    repositoryformatversion safecrlf sparsecheckout sparsecheckoutcone splitindex symlinks trustctime untrackedcache
    whitespace`),
  credential: words("username usehttppath *.username *.usehttppath"),
  diff: words(`
    algorithm colormoved colormovedws context ignoresubmodules indentheuristic interhunkcontext mnemonicprefix noprefix
    relative renamelimit renames submodule wordregex wserrorhighlight *.binary *.wordregex *.xfuncname`),
  extensions: words("worktreeconfig relativeworktrees"),
  format: words("coverletter numbered pretty signoff subjectprefix"),
  gc: words("auto autodetach autopacklimit"),
  gpg: words("format"),
  http: words("lowspeedlimit lowspeedtime postbuffer version"),
  init: words("defaultbranch"),
  lfs: words(
    "concurrenttransfers fetchexclude fetchinclude locksverify repositoryformatversion *.access *.locksverify",
  ),
  maintenance: words("auto"),
  merge: words(
    "autostash conflictstyle defaulttoupstream directoryrenames ff log renamelimit renames renormalize stat",
  ),
  pull: words("autostash ff rebase"),
  receive: words("denycurrentbranch denydeletes denynonfastforwards"),
  remote: words(`
    pushdefault *.fetch *.followremotehead *.gh-resolved *.mirror *.partialclonefilter *.promisor *.prune *.prunetags
    *.push *.pushurl *.skipdefaultupdate *.skipfetchall *.tagopt *.url`),
  submodule: words(`
    active fetchjobs recurse *.active *.branch *.fetchrecursesubmodules *.ignore *.shallow *.update *.url`),
  url: words("*.insteadof *.pushinsteadof"),
};

/** Git's sections that are there to name programs, or to lift a guard. */
const CLOSED_SECTIONS = words(`
  browser difftool filter fsmonitor gui guitool help hook imap include includeif instaweb interactive man mergetool pager
  protocol safe sendemail sequence ssh tar trace2 trailer uploadpack web`);

/** What other tools are likely to call a setting that they run. */
const PROGRAM_NAME = /cmd|command|program|path|helper|tool|exec|hook|pager|editor|driver|script|shell|bin|run/;
/** `NAME::ADDRESS` starts a helper program, and so can an address that is taken for an option. */
const UNSAFE_ADDRESS = /^-|^[\w+.-]+::|^ext:/;
const PLAIN_ALIAS =
  /^(add|blame|branch|checkout|cherry-pick|commit|diff|log|reset|restore|show|stash|status|switch|tag)( |$)/;
const STATUS_RUNS =
  /^(core\.(fsmonitor|pager|worktree|hookspath)|(pager|filter|gpg|include|includeif|hook)\..*|diff\.(external|.*\.(command|textconv)))$/s;
/** What `git lfs install` writes. Git LFS has keys of its own that name programs, and those are refused. */
const LFS_FILTER = /^(git-lfs (filter-process|(clean|smudge)( --skip)? -- %f|filter-process --skip)|true)$/;

/** Whether a setting is known not to make git run a program. One that is in doubt counts as running something. */
export function runsNothing({ key, value }: Setting): boolean {
  const { section, subsection, name } = partsOf(key);
  if (section === "alias") return PLAIN_ALIAS.test(value) && !/--out|['"\\]-/.test(value);
  if (section === "filter" && subsection === "lfs") return LFS_FILTER.test(value);
  if (key === "core.fsmonitor" || section === "pager") return /^(true|false)$/.test(value);
  if (/^(core\.(pager|editor)|sequence\.editor)$/.test(key)) return /^(cat|true|)$/.test(value);
  if (/^(url|pushurl|remote|pushremote|pushdefault)$/.test(name) && UNSAFE_ADDRESS.test(value)) return false;
  if (section === "url" && !/^(https?|ssh|git|file):\/\/|^\/|^\w+@\w/.test(subsection ?? "")) return false;
  if (section === "submodule" && value.startsWith("!")) return false;
  // A merge strategy is the name of a program.
  if (name === "mergeoptions") return /^(--(no-)?(ff|ff-only|commit|squash|edit|log) ?)*$/.test(value);
  if (HARMLESS_SECTIONS.includes(section)) return true;
  const listed = Object.hasOwn(HARMLESS_KEYS, section) ? HARMLESS_KEYS[section] : undefined;
  if (listed) return listed.includes(subsection === undefined ? name : `*.${name}`);
  // Git ignores other sections. Other tools keep their settings there, and a plain word is taken as harmless.
  return !CLOSED_SECTIONS.includes(section) && !PROGRAM_NAME.test(name) && /^[\w.@+:,-]*$/.test(value);
}

/** Whether `git status` may act on this key. In a partial clone it can also fetch, and so reach most others. */
export function statusMayUse(key: string, mayBePartial: boolean): boolean {
  return STATUS_RUNS.test(key) || (mayBePartial && !/^(alias|difftool|mergetool)\.|\.(editor|tool)$/.test(key));
}

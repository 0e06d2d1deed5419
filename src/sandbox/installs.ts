// Shows the toolchains: the programs on the PATH, what version managers have installed, and what variables name.
import { homedir } from "node:os";
import path from "node:path";
import { LruMap } from "toad-cache";
import { entriesIn, exists, hasEntry, isFolder, smallText, statsOf } from "../platform/files.js";
import { dataHome, expandHome, isInside } from "../platform/paths.js";
import { foldersOnPath } from "../platform/programs.js";
import { entryAt, foldersAbove, linksOnTheWay, readableNamesIn, realPathIfThere } from "../platform/real-path.js";
import { Remembered } from "../platform/remembered.js";
import type { Places } from "../policy/places.js";
import { holdsMuchElse, installOf, packageOf, projectAround, serverPackageOf, type UserFolders } from "./packages.js";
import type { Site, View } from "./view.js";

/** A project picks a version for itself, so these are needed whatever the PATH holds. None keeps a login. */
const MANAGERS = {
  home: [
    [".nvm", ".fnm", ".volta", ".nodenv", ".asdf", ".pyenv", ".rustup", ".rbenv", ".rubies", ".rvm", ".goenv"],
    [".sdkman/candidates", ".jdks", ".ghcup", ".opam", ".dotnet/tools", ".conda/envs", ".pixi/envs"],
  ].flat(),
  data: ["fnm", "mise", "uv/python", "uv/tools", "pipx/venvs", "pipx/shared"],
};
/** Variables that name a toolchain, or certificates to trust. */
const WHOLE_FOLDER_VARIABLES = [
  ["NVM_DIR", "FNM_DIR", "VOLTA_HOME", "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "SDKMAN_CANDIDATES_DIR"],
  ["PYENV_ROOT", "UV_PYTHON_INSTALL_DIR", "VIRTUAL_ENV", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX", "RUSTUP_HOME", "GOROOT"],
  ["RBENV_ROOT", "GEM_HOME", "JAVA_HOME", "ANDROID_HOME", "DOTNET_ROOT", "CUDA_HOME", "PLAYWRIGHT_BROWSERS_PATH"],
  ["LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "PKG_CONFIG_PATH"],
  ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"],
  ["PIP_CERT", "CARGO_HTTP_CAINFO"],
].flat();
/** Variables that name a program, which needs its package. */
const PROGRAM_VARIABLES = ["CONDA_EXE", "MAMBA_EXE", "CC", "CXX"];
/** Version managers look for these in every folder above a project, and would silently take another version. */
const VERSION_FILES = [".tool-versions", ".nvmrc", "rust-toolchain", "rust-toolchain.toml"].concat(
  ["node", "python", "ruby", "go", "java"].map((tool) => `.${tool}-version`),
);
const SCRIPT = /\.([cm]?[jt]s|py|rb|sh|jar)$/;
const VIRTUAL_ENVIRONMENTS = [".venv", "venv"];
const MAX_REMEMBERED_RESULTS = 256;
const LINKS_KEPT_MS = 300_000;

interface Needs {
  readonly places: readonly string[];
  readonly links: readonly (readonly [string, string])[];
}

const rememberedNeeds = new Remembered<Needs>(MAX_REMEMBERED_RESULTS);
const rememberedLinks = new LruMap<string[]>(MAX_REMEMBERED_RESULTS, LINKS_KEPT_MS);

export function showToolchains(view: View, places: Places, { context, root, env, server }: Site): void {
  const home = realPathIfThere(homedir()) ?? homedir();
  const workplaces = [...places.roots, ...(context.allowedPaths ?? [])];
  const around = { home, workplaces, showsProjects: !context.pinned };
  const folders = [...new Set([...foldersOnPath(env), path.dirname(process.execPath)])];
  const named = [...WHOLE_FOLDER_VARIABLES, ...PROGRAM_VARIABLES].map((name) => env[name]);
  const writable = [...context.policy.paths.writable, ...places.roots];
  const environments = places.roots.flatMap((each) => VIRTUAL_ENVIRONMENTS.map((name) => path.join(each, name)));
  const key = JSON.stringify([around, dataHome(env), folders, named, writable, server?.command, server?.args]);
  const needs = rememberedNeeds.get(key, () => {
    const finder = new Finder(
      around,
      (folder) => writable.some((place) => isInside(place, folder)) && places.holds(folder, "write"),
    );
    finder.findManagers(env);
    for (const folder of folders) finder.findPrograms(folder);
    for (const environment of [...environments, env.VIRTUAL_ENV ?? ""]) finder.findInterpreter(environment);
    finder.findVersionFiles(root);
    if (server !== undefined) finder.findServer(server.command, server.args);
    return { places: [...finder.places].sort(), links: [...finder.links] };
  });
  for (const place of needs.places) {
    if (view.accessTo(place) !== "hidden" || isInside(context.stateDir, place)) continue;
    if (places.whyPrivate(place, "read") !== undefined) continue;
    view.reveal(place);
    for (const name of hiddenPartsOf(place)) view.conceal(path.join(place, name));
  }
  for (const [link, target] of needs.links) view.keepLink(link, target);
}

/** What a toolchain's folder holds that a command must not see, such as a linked project's secrets. */
function hiddenPartsOf(place: string): string[] {
  const names = isFolder(place) ? readableNamesIn(place) : [];
  if (names.includes("Cellar")) return ["var"];
  // With this hook every `pip install` ends in an error, since pyenv cannot write its shims.
  if (names.includes("pyenv.d")) return ["pyenv.d/exec/pip-rehash.bash"];
  const isPackage = names.includes("package.json") || names.includes("pyproject.toml");
  return names.filter((name) => /^\.env(\.|$)/.test(name) || (name === ".git" && isPackage));
}

/** Gathers real paths to show, and the links by which programs reach them. */
class Finder {
  readonly places = new Set<string>();
  readonly links = new Map<string, string>();
  readonly #around: UserFolders;
  readonly #isWritable: (folder: string) => boolean;

  constructor(around: UserFolders, isWritable: (folder: string) => boolean) {
    this.#around = around;
    this.#isWritable = isWritable;
  }

  findManagers(env: Readonly<NodeJS.ProcessEnv>): void {
    const pathsIn = (name: string): string[] =>
      (env[name] ?? "")
        .split(path.delimiter)
        .map(expandHome)
        .filter((named) => path.isAbsolute(named));
    const folders = [
      ...MANAGERS.home.map((name) => path.join(homedir(), name)),
      ...MANAGERS.data.map((name) => path.join(dataHome(env), name)),
      ...WHOLE_FOLDER_VARIABLES.flatMap(pathsIn),
    ];
    for (const folder of folders) this.#follow(folder, (real) => (holdsMuchElse(real, this.#around) ? [] : [real]));
    for (const program of PROGRAM_VARIABLES.flatMap(pathsIn)) this.#follow(program, packageOf);
  }

  findPrograms(named: string): void {
    const folder = this.#follow(named, installOf);
    if (folder === undefined) return;
    this.findInterpreter(path.dirname(folder));
    if (this.#mayBePlanted(folder)) return;
    for (const [link, program] of linkedPrograms(folder)) {
      this.#follow(link, packageOf);
      this.findInterpreter(path.dirname(path.dirname(program)));
    }
  }

  /** The configuration names these, so their packages are shown even where they are projects. */
  findServer(command: string, args: readonly string[]): void {
    const around = { ...this.#around, showsProjects: true };
    for (const program of [command, args.find((argument) => SCRIPT.test(argument)) ?? ""]) {
      if (!path.isAbsolute(program)) continue;
      this.#follow(program, (real) => serverPackageOf(real, around), this.#isWritable);
      const environment = path.dirname(path.dirname(program));
      if (!statsOf(path.join(environment, "pyvenv.cfg"))) continue;
      this.#follow(environment, (real) => (holdsMuchElse(real, around) ? [] : [real]));
      this.findInterpreter(environment);
    }
  }

  /** A command may have made the virtual environment, so what it names is shown only if that is a Python. */
  findInterpreter(environment: string): void {
    if (!path.isAbsolute(environment) || smallText(path.join(environment, "pyvenv.cfg")) === undefined) return;
    const named = path.join(environment, "bin/python");
    const interpreter = realPathIfThere(named);
    if (interpreter === undefined || !/^(python|pypy)/.test(path.basename(interpreter))) return;
    const libraries = path.join(interpreter, "../../lib");
    if (!readableNamesIn(libraries).some((name) => statsOf(path.join(libraries, name, "os.py")))) return;
    for (const place of installOf(path.dirname(interpreter), this.#around)) this.places.add(place);
    for (const [link, target] of linksOnTheWay(named)) this.links.set(link, target);
  }

  findVersionFiles(root: string): void {
    for (const folder of new Set([...foldersAbove(root), this.#around.home])) {
      const files = VERSION_FILES.filter((name) => hasEntry(folder, name));
      for (const name of files)
        this.#follow(path.join(folder, name), (real) => (statsOf(real)?.isFile() ? [real] : []));
    }
  }

  /** Adds what a path leads to, unless it passes a link that a command may have made. Gives its real path. */
  #follow(
    named: string,
    needed: (real: string, around: UserFolders) => string[],
    isSuspect = (folder: string) => this.#mayBePlanted(folder),
  ): string | undefined {
    const real = realPathIfThere(named);
    const links = linksOnTheWay(named);
    if (real === undefined || links.some(([link]) => isSuspect(path.dirname(link)))) return undefined;
    for (const place of needed(real, this.#around)) if (exists(place)) this.places.add(place);
    for (const [link, target] of links) this.links.set(link, target);
    return real;
  }

  /** Whether this session's commands, or another's, can make links in a folder. */
  #mayBePlanted(folder: string): boolean {
    const { home, workplaces } = this.#around;
    if (this.#isWritable(folder)) return true;
    if (folder === home || isInside(`${home}/bin`, folder) || folder.startsWith(`${home}/.`)) return false;
    if (isSystems(folder)) return false;
    return workplaces.some((place) => isInside(place, folder)) || projectAround(`${folder}/x`, home) !== undefined;
  }
}

function isSystems(real: string): boolean {
  return /^\/((usr|etc|nix\/store)(\/|$)|$)/.test(real) && !/^\/usr(\/local)?\/src\//.test(real);
}

/** The links in a folder that lead to a program elsewhere. */
function linkedPrograms(folder: string): [link: string, program: string][] {
  return linksIn(folder).flatMap((link): [string, string][] => {
    const program = realPathIfThere(link);
    return program === undefined || path.dirname(program) === folder || !entryAt(program)?.isFile()
      ? []
      : [[link, program]];
  });
}

/**
 * Leaves out those that stay within the system, of which /usr/bin alone has hundreds. Only the names are remembered, since
 * a target can come and go while the folder stays the same.
 */
function linksIn(folder: string): string[] {
  const key = `${statsOf(folder)?.ctimeNs} ${folder}`;
  const known = rememberedLinks.get(key);
  if (known) return known;
  const links = entriesIn(folder)
    .filter((entry) => entry.isSymbolicLink())
    .map(({ name }) => path.join(folder, name))
    .filter((link) => !isSystems(link) || !isSystems(realPathIfThere(link) ?? ""));
  rememberedLinks.set(key, links);
  return links;
}

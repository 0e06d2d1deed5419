// The ways in which operating systems differ that matter outside this folder. Code there asks for a trait, never for a system.
const isLinux = process.platform === "linux";
const isMac = process.platform === "darwin";
const isWindows = process.platform === "win32";

export const SYSTEM = {
  sandbox: isLinux ? "bubblewrap" : isMac ? "seatbelt" : undefined,
  hasCgroups: isLinux,
  /** A watch follows a file and not its name, so it is lost when the file is replaced. */
  watchesFollowFiles: isLinux,
  /** Where the home directory keeps what other systems do in dot folders, in lower case. */
  applicationsFolder: isMac ? "library" : isWindows ? "appdata" : undefined,
  /** Goose keeps its settings in the user's configuration directory. */
  gooseUsesConfigHome: !isWindows,
  hasProcessGroups: !isWindows,
  /** It has `/bin/sh`, and runs a script by its `#!` line. */
  runsScripts: !isWindows,
  /** Tried in turn after a program's name. */
  programExtensions: isWindows ? [".exe", ".com", ".cmd", ".bat"] : [],
  /** Programs need the usual POSIX variables, such as `HOME`, whose names have one spelling. */
  hasPosixVariables: !isWindows,
  /** A child can be given descriptors beyond the standard three. */
  passesDescriptors: !isWindows,
  /** The flag with which bash's `pwd` prints a real path as the system spells it. */
  pwdFlag: isWindows ? "-W" : "-P",
  /** How many paths surely fit on one command line. */
  pathsPerCommand: isWindows ? 100 : 256,
  hasSharedTmp: !isWindows,
  canSyncDirectories: !isWindows,
} as const;

// With the root at the home directory, its settings are hidden. A mask cannot cover a link, or a file that is not there yet.
import { readlinkSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { attempt, statsOf } from "../platform/files.js";
import { realPathOrSame } from "../platform/real-path.js";
import { Places } from "../policy/places.js";
import { type CommandWatch, NOTHING_OBSERVED, type Observations } from "./command-watch.js";
import { setAside, shownIn } from "./set-aside.js";
import type { Site, View } from "./view.js";

/** What the user's shells, desktop, editor and git run when they start, or put on the PATH. */
const STARTUP_FILES =
  `.profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .zshenv .zprofile
  .zshrc .zlogin .zlogout .cshrc .tcshrc .login .kshrc .pam_environment .xprofile .xsession .xsessionrc .xinitrc .vimrc
  .tmux.conf .gitconfig .npmrc .local bin`.split(/\s+/);

/** Sets aside a start-up file that a command makes, or puts in the place of a link. */
export function watchStartupFiles({ context, root }: Site, view: View): CommandWatch {
  const home = realPathOrSame(homedir());
  if (view.accessTo(home) !== "write") return { collect: () => Promise.resolve(NOTHING_OBSERVED) };
  const places = new Places(context);
  const linkAt = (file: string): string | undefined => attempt(() => readlinkSync(file));
  const watched = STARTUP_FILES.map((name) => path.join(home, name))
    .filter((file) => !places.holds(file, "write") && (linkAt(file) !== undefined || view.accessTo(file) === "write"))
    .map((file) => ({ file, target: linkAt(file) }));

  const check = (): Observations => {
    const [notes, files]: [string[], string[]] = [[], []];
    for (const { file, target } of watched) {
      if (target !== undefined && linkAt(file) === target) continue;
      if (statsOf(file)) {
        const copy = shownIn(root, setAside(file));
        notes.push(
          `${shownIn(root, file)} is now ${copy}, since the user's programs would run it outside the sandbox. If the user wrote it meanwhile, they can rename it back.`,
        );
        files.push(file);
      }
      if (target !== undefined) symlinkSync(target, file);
    }
    return { notes, facts: { setAside: files } };
  };
  return { collect: () => Promise.resolve().then(check) };
}

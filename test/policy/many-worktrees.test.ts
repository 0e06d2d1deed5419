import { expect, test } from "vitest";
import { repositoryPlaces } from "../../src/policy/places-repository.js";
import { confined } from "../support/bundled.js";

test.each([100, 101, 250])("a pinned session can write its own record and none of %i others", (count) => {
  const { confinement, root, dir, write } = confined({}, { pinned: true });
  const [common, records, own] = ["", "/worktrees", "/worktrees/own"].map((name) => dir(`main/.git${name}`));
  write(`${common}/HEAD`, "ref: refs/heads/main\n");
  dir(`${common}/objects`);
  write(`${own}/commondir`, "../..\n");
  write(`${own}/gitdir`, `${root}/.git\n`);
  write(`${root}/.git`, `gitdir: ${own}\n`);
  const others = Array.from({ length: count }, (_, index) => dir(`${records}/other${index}`));

  const places = Object.fromEntries(repositoryPlaces(root, confinement).map(({ path, access }) => [path, access]));
  const eachByItself = Object.fromEntries(others.map((record) => [record, "read"]));
  expect(places).toEqual({
    [common]: "write",
    ...(count <= 100 ? eachByItself : { [records]: "read", [own]: "write" }),
  });
});

// A named session is stored under its name and its profile, so finding it by name takes every profile ever used.
import { z } from "zod";
import { digestOf } from "../digest.js";
import type { Format, Store } from "../store/store.js";

interface UsedProfiles {
  readonly version: 1;
  readonly names: readonly string[];
}

const USED_PROFILES: Format<UsedProfiles> = {
  collection: "profiles",
  version: 1,
  schema: z.lazy(() => z.object({ version: z.literal(1), names: z.array(z.string()) })),
};
const KEY = digestOf("named sessions");
const MAX_PROFILES = 1000;

export async function usedProfiles(store: Store): Promise<readonly string[]> {
  return (await store.get(USED_PROFILES, KEY))?.names ?? [];
}

export async function noteProfile(store: Store, name: string): Promise<void> {
  if ((await usedProfiles(store)).includes(name)) return;
  await store.update(USED_PROFILES, KEY, (used) => {
    const others = used?.names.filter((other) => other !== name) ?? [];
    return { version: 1 as const, names: [...others, name].slice(-MAX_PROFILES) };
  });
}

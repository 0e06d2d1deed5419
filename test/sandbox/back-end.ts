// The tests in this folder run on whichever back end the machine has. These say where the back ends differ.

/** The model is enforced by mounts made for each command, so it has their habits and not Seatbelt's in a few tests. */
export const IS_MODEL = process.env.TEST_SEATBELT_MODEL !== undefined;

/** Whether a session has mounts and namespaces: its own `/tmp`, `/proc` and caches at the user's paths. */
export const HAS_MOUNTS = process.platform === "linux" && !IS_MODEL;

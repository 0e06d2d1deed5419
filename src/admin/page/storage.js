// A browser can be set to refuse storage. A value then lasts until the page is reloaded.
function stored(storageName, key) {
  const guarded = (use) => {
    try {
      return use(globalThis[storageName]);
    } catch {
      return undefined;
    }
  };
  return {
    get: () => guarded((storage) => storage.getItem(key)) ?? undefined,
    set: (value) => guarded((storage) => (value ? storage.setItem(key, value) : storage.removeItem(key))),
  };
}

/** Only this tab keeps it. */
export const storedToken = stored("sessionStorage", "workgate-token");

/** The name under which the person answers held calls. */
export const storedName = stored("localStorage", "workgate-name");

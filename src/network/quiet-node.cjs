// Under NODE_USE_ENV_PROXY, Node 22 warns at every start that its proxy support is experimental. This drops that one
// warning. NODE_OPTIONS could say --disable-warning, but a project's older Node would then refuse to start.
const printers = process.listeners("warning");
process.removeAllListeners("warning").on("warning", (warning) => {
  if (warning.code !== "UNDICI-EHPA") for (const print of printers) print(warning);
});

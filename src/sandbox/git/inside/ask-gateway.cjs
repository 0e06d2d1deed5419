// Sends its input to the socket that it is given, and prints the answer. A shell cannot open a socket by itself.
const connection = require("node:net").connect(process.argv[2]);
connection.on("error", (error) => process.stdout.write(`the gateway cannot be reached (${error.code})`));
process.stdin.pipe(connection).pipe(process.stdout);

// The suite starts one of these for each client scenario, all at once. Each passes its scenario to the one driver, and waits.
import { once } from "node:events";
import { connect } from "node:net";

const [port, url] = process.argv.slice(2);
const { MCP_CONFORMANCE_SCENARIO: scenario, MCP_CONFORMANCE_CONTEXT: context = "{}" } = process.env;
const driver = connect(Number(port), "127.0.0.1").end(JSON.stringify({ scenario, url, context: JSON.parse(context) }));
await once(driver.resume(), "close");

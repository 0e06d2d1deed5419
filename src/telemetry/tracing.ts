// Decides from the standard variables whether to trace. OpenTelemetry itself is loaded only if so.
import { messageOf } from "../errors.js";
import type { Log } from "./log.js";
import type { Tracer } from "./span.js";

/** Gives nothing unless tracing is asked for. It never rejects: a gateway that cannot trace says so, and serves. */
export function loadTracer(log: Log): Promise<Tracer | undefined> | undefined {
  const exporters = setting("OTEL_TRACES_EXPORTER")
    ?.toLowerCase()
    .split(/\s*,\s*/);
  if (setting("OTEL_SDK_DISABLED")?.toLowerCase() === "true" || exporters?.includes("none")) return undefined;
  if (!exporters && !otlpSetting("ENDPOINT")) return undefined;
  return load(exporters ?? ["otlp"], log).catch((error: unknown) => {
    log.warn(`Tracing is off: ${messageOf(error)}`);
    return undefined;
  });
}

async function load(exporters: string[], log: Log): Promise<Tracer> {
  const protocol = otlpSetting("PROTOCOL") ?? "http/protobuf";
  const endpoint = otlpSetting("ENDPOINT");
  if (!exporters.includes("otlp"))
    throw new Error(`OTEL_TRACES_EXPORTER is "${exporters.join()}". Set it to otlp, or to none.`);
  if (protocol !== "http/protobuf" && protocol !== "http/json")
    throw new Error(
      `the OTLP protocol is "${protocol}". Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf or http/json.`,
    );
  // The exporter would quietly send to its default address instead.
  if (endpoint !== undefined && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint)))
    throw new Error("the OTLP endpoint is not a URL. Give one that begins with http:// or https://.");
  const { createTracer } = await import("./tracing-sdk.js");
  return createTracer(protocol, otlpSetting("TIMEOUT") !== undefined, log);
}

function setting(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

function otlpSetting(name: string): string | undefined {
  return setting(`OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? setting(`OTEL_EXPORTER_OTLP_${name}`);
}

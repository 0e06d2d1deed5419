// Nothing here is registered globally: a host that embeds the gateway may have an OpenTelemetry set-up of its own.
import * as api from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import { errnoOf, messageOf } from "../errors.js";
import { member, stringAt } from "../protocol/members.js";
import { within } from "../async/time.js";
import { IDENTITY } from "../version.js";
import type { Log } from "./log.js";
import type { Span, Tracer } from "./span.js";

/** Shorter than OpenTelemetry's default, since an agent waits for the gateway to end, and that waits for the last export. */
const EXPORT_TIMEOUT_MS = 2000;
const CLOSE_TIMEOUT_MS = 5000;

export async function createTracer(
  protocol: "http/protobuf" | "http/json",
  hasTimeout: boolean,
  log: Log,
): Promise<Tracer> {
  const { OTLPTraceExporter } = await (protocol === "http/json"
    ? import("@opentelemetry/exporter-trace-otlp-http")
    : import("@opentelemetry/exporter-trace-otlp-proto"));
  const exporter = new OTLPTraceExporter(hasTimeout ? {} : { timeoutMillis: EXPORT_TIMEOUT_MS });
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": IDENTITY.name, "service.version": IDENTITY.version }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(reporting(exporter, log))],
  });
  const tracer = provider.getTracer(IDENTITY.name, IDENTITY.version);
  const propagator = new W3CTraceContextPropagator();

  function start(method: string, options: api.SpanOptions, parent: api.Context, hadState: boolean): Span {
    const span = tracer.startSpan(method, options, parent);
    const context = api.trace.setSpan(parent, span);
    return {
      context() {
        // The agent's state is blanked if it belongs to no trace that we could continue.
        const carrier: Record<string, string> = hadState ? { tracestate: "" } : {};
        propagator.inject(context, carrier, api.defaultTextMapSetter);
        return Object.entries(carrier).map(([key, value]) => member(key, value));
      },
      client: () => start(method, { kind: api.SpanKind.CLIENT }, context, hadState),
      end(name, attributes) {
        if (attributes["error.type"] !== undefined) span.setStatus({ code: api.SpanStatusCode.ERROR });
        span.updateName(name).setAttributes(attributes).end();
      },
    };
  }

  return {
    server(method, meta, startTime) {
      const carrier = { traceparent: stringAt(meta, "traceparent"), tracestate: stringAt(meta, "tracestate") };
      const parent = propagator.extract(api.ROOT_CONTEXT, carrier, api.defaultTextMapGetter);
      return start(method, { kind: api.SpanKind.SERVER, startTime }, parent, carrier.tracestate !== undefined);
    },
    // A failure has been logged already.
    close: () => within(CLOSE_TIMEOUT_MS, provider.shutdown()).catch(() => {}),
  };
}

/** OpenTelemetry fails in silence. This logs the first failure of each run of them. */
function reporting(exporter: SpanExporter, log: Log): SpanExporter {
  let failing = false;
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const { error } = result;
        if (error && !failing)
          log.warn("Spans could not be sent, and are lost. Check the OTLP endpoint and its headers", {
            reason: messageOf(error) || errnoOf(error),
          });
        failing = error !== undefined;
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}

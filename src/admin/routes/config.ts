import { z } from "zod";
import type { Services } from "../../pipeline/services.js";
import { type Route, route, type RouteDeps } from "../route.js";

const configState = z.object({
  file: z.string().nullable(),
  error: z
    .string()
    .nullable()
    .describe("Why the latest save was not applied. The configuration before it still holds."),
});

export function configRoutes({ services }: RouteDeps): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/config",
      describe: {
        operationId: "getConfigState",
        summary: "The configuration's file, and whether it is in force",
        answer: configState,
      },
      handle: () => configStateOf(services),
    }),
  ];
}

export function configStateOf({ config, configError, redactor }: Services): z.output<typeof configState> {
  return { file: config.file ?? null, error: configError === undefined ? null : redactor.redact(configError) };
}

// The thread that `aside.ts` starts. Anything but a refusal ends it, and the command is then refused too.
import { parentPort } from "node:worker_threads";
import { Failure } from "../../errors.js";
import { askedRuleOf } from "./judge.js";
import { scaffoldsIn } from "./scaffolds.js";

const JOBS = { askedRuleOf, scaffoldsIn };

export type Jobs = typeof JOBS;

export interface Job<Name extends keyof Jobs> {
  readonly name: Name;
  readonly input: Parameters<Jobs[Name]>;
}

/** An error loses its class and fields on the way between threads. */
export type Report = { readonly value: unknown } | { readonly failure: Pick<Failure, "code" | "message" | "details"> };

async function reportOn({ name, input }: Job<keyof Jobs>): Promise<Report> {
  try {
    return { value: await (JOBS[name] as (...given: unknown[]) => unknown)(...input) };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { failure: { code: error.code, message: error.message, details: error.details } };
  }
}

parentPort?.on("message", (job: Job<keyof Jobs>) => {
  void reportOn(job).then((report) => parentPort?.postMessage(report));
});

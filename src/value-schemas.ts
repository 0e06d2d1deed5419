import { z } from "zod";

export const text = z.string().regex(/\S/, "this is empty. Give it a value, or remove it.");
export const count = z.int().min(1);
/** A timer that is set for longer than about 24 days fires at once. */
export const seconds = z.number().positive().max(2_000_000);

export type List = z.ZodOptional<z.ZodArray<z.ZodString>>;

export const list = (description: string): List => z.array(text).optional().describe(description);
/** For names and globs, where a stray space would make a rule match nothing. */
export const names = (description: string): List => z.array(text.trim()).optional().describe(description);
export const flag = (description: string): z.ZodOptional<z.ZodBoolean> => z.boolean().optional().describe(description);

/** Errors that say where in a model they arose. */
import type {Dims} from '../symbolic/dim';

export function check(condition: boolean, cause: () => string): asserts condition {
  if (!condition) throw new Error(cause());
}

/** Refuses what may be sound, and what another runtime may run. Damage, bad input and bugs are plain errors. */
export class Unsupported extends Error {}

export function checkSupported(condition: boolean, cause: () => string): asserts condition {
  if (!condition) throw new Unsupported(cause());
}

/**
 * The backend keeps a tensor's failure as text, for each read of it to tell. These are the refusals among them: a tensor that is too large
 * for the device, and a number that is too wide for 32 bits.
 */
const REFUSALS_OF_READS = /passes this device's limit: | in which \w+ (is|are) computed$| is computed in float32$/;

/** Looks through the contexts that were added on the way up. */
export function refusalIn(error: unknown): Error|null {
  if (!(error instanceof Error)) return null;
  if (error instanceof Unsupported) return error;
  return error.cause !== undefined ? refusalIn(error.cause) : REFUSALS_OF_READS.test(error.message) ? error : null;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function inContext(context: string, error: unknown): Error {
  return new Error(`${context}: ${messageOf(error)}`, {cause: error});
}

export function within<T>(context: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw inContext(context, error);
  }
}

const MOST_SIZES_SHOWN = 16;

export function shapeText(shape: Dims): string {
  return `[${shape.slice(0, MOST_SIZES_SHOWN).join(', ')}${shape.length > MOST_SIZES_SHOWN ? ', ...' : ''}]`;
}

const MOST_LISTED = 5;

export function someOf(names: readonly string[]): string {
  return names.slice(0, MOST_LISTED).join(', ') + (names.length > MOST_LISTED ? ` and ${names.length - MOST_LISTED} more` : '');
}

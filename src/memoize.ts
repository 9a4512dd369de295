/** A cache whose keys are compared by content, without building a string for each look-up. */

export const SCOPE = Symbol('scope');

/** A part of a key that is compared by identity. What is remembered under such a key lasts as long as its scope, and no longer. */
export interface Interned {
  readonly id: number;
  readonly [SCOPE]: object;
}

const tokens: unknown[] = [];
let tokenCount = 0;
let hash = 0;
let scope: object|null = null;
let evictionPauses = 0;

function push(token: unknown, code: number): void {
  tokens[tokenCount++] = token;
  hash = (Math.imul(hash, 0x01000193) + code) | 0;
}

function flatten(value: unknown): void {
  if (typeof value === 'number') {
    push(value, Number.isInteger(value) ? value | 0 : (value * 0x3fffffff) | 0);
  } else if (typeof value === 'string') {
    push(value, value.length);
  } else if (typeof value !== 'object' || value === null) {
    push(value, value === true ? 1 : 0);
  } else if (Array.isArray(value)) {
    push(Array, value.length);
    push(value.length, 0);
    for (let i = 0; i < value.length; i++) {
      const item: unknown = value[i];
      // Most arrays are shapes.
      if (typeof item === 'number') push(item, item | 0);
      else flatten(item);
    }
  } else if (SCOPE in value) {
    push(value, (value as Interned).id);
    scope = (value as Interned)[SCOPE];
  } else {
    push(value.constructor, 0);
    for (const name in value) {
      push(name, 0);
      flatten((value as Record<string, unknown>)[name]);
    }
    push(Object, 0);
  }
}

interface Entry<T> {
  readonly tokens: readonly unknown[];
  readonly value: T;
  readonly next: Entry<T>|undefined;
}

function matches(stored: readonly unknown[]): boolean {
  if (stored.length !== tokenCount) return false;
  for (let i = 0; i < tokenCount; i++) {
    if (!Object.is(stored[i], tokens[i])) return false;
  }
  return true;
}

/** Keys are primitives, arrays and objects of them; an object's class counts. A full table starts afresh. */
class StructuralTable<T> {
  private readonly buckets = new Map<number, Entry<T>>();
  private count = 0;

  constructor(private readonly capacity: number) {}

  /** For the key that was flattened last. */
  getOrCreate(create: () => T): T {
    // Thirty bits stay a small integer in the engine.
    const bucket = hash >> 2;
    for (let entry = this.buckets.get(bucket); entry !== undefined; entry = entry.next) {
      if (matches(entry.tokens)) return entry.value;
    }
    const keyTokens = tokens.slice(0, tokenCount);
    const value = create();
    if (++this.count > this.capacity && evictionPauses === 0) {
      this.buckets.clear();
      this.count = 1;
    }
    this.buckets.set(bucket, {tokens: keyTokens, value, next: this.buckets.get(bucket)});
    return value;
  }
}

/** Within `work`, equal keys are sure to find the same value, however many there are. */
export function withoutEviction<T>(work: () => T): T {
  evictionPauses++;
  try {
    return work();
  } finally {
    evictionPauses--;
  }
}

/** Remembers a pure function's results by the content of its arguments. */
export function memoize<Args extends unknown[], T>(fn: (...args: Args) => T): (...args: Args) => T {
  const table = new StructuralTable<T>(16384);
  const scoped = new WeakMap<object, StructuralTable<T>>();
  const tableOf = (owner: object): StructuralTable<T> =>
      scoped.get(owner) ?? scoped.set(owner, new StructuralTable(Infinity)).get(owner) as StructuralTable<T>;
  return (...args) => {
    tokenCount = hash = 0;
    scope = null;
    flatten(args);
    return (scope === null ? table : tableOf(scope)).getOrCreate(() => fn(...args));
  };
}

/** The first value that had this content, so that equal ones compare by identity. */
export const interned = memoize((value: unknown) => value);

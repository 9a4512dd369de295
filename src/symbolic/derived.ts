/**
 * Values that follow a model's sizes, so that what is recorded at one size serves others. A `Derived` is a pure function of
 * symbols, and knows its present value. Code that branches on one leaves a guard, and a recording serves while its guards hold.
 * Everything here also takes plain values, and is then only a call.
 */
import {type Interned, memoize, SCOPE} from '../memoize';

/** A T of which any part may be derived. */
export type Lifted<T> =
    Derived<T>|(T extends (...args: never[]) => unknown ? T : T extends object ? {[Key in keyof T]: Lifted<T[Key]>} : T);
/** The same with plain values. */
export type Plain<L> =
    L extends Derived<infer T> ? T : L extends (...args: never[]) => unknown ? L : L extends object ? {[Key in keyof L]: Plain<L[Key]>} : L;
type LiftedArgs<Args extends unknown[]> = {[Key in keyof Args]: Lifted<Args[Key]>};

/** What some values were when a decision was made. */
export class Guards {
  private readonly known = new Set<Derived<unknown>>();
  /** Each value, then what it was. */
  private readonly pairs: unknown[] = [];

  add(value: Derived<unknown>, expected = value.value): void {
    if (this.known.size < this.known.add(value).size) this.pairs.push(value, expected);
  }

  /** In the order in which they were made, so that no value is computed from sizes that an earlier guard rules out. */
  get hold(): boolean {
    const {pairs} = this;
    for (let i = 0; i < pairs.length; i += 2) {
      if (!Object.is((pairs[i] as Derived<unknown>).value, pairs[i + 1])) return false;
    }
    return true;
  }
}

/** The symbols of one recording, and all that is derived from them. */
export class Scope {
  /** Rises whenever a symbol changes. */
  version = 0;
  /** Where guards go. */
  guards = new Guards();
  /** Like guards, but where one fails the work is only slower than it could be. */
  preferences = new Guards();
  /** Hears of each value that is fixed for good, because code needed it as a plain number. */
  onPin: ((value: unknown) => void)|null = null;
}

let lastId = 0;

export class Derived<T> implements Interned {
  readonly id = ++lastId;
  readonly [SCOPE]: Scope;
  protected present!: T;
  /** The scope's version as of `present`. */
  private version = -1;

  constructor(scope: Scope, readonly symbols: readonly SizeSymbol<unknown>[], private readonly compute: () => T) {
    this[SCOPE] = scope;
  }

  get scope(): Scope {
    return this[SCOPE];
  }

  get value(): T {
    const {version} = this[SCOPE];
    if (this.version !== version) {
      if (haveChangedSince(this.symbols, this.version)) this.present = this.compute();
      this.version = version;
    }
    return this.present;
  }

  /** For messages. */
  toString(): string {
    return String(this.value);
  }
}

export class SizeSymbol<T = number> extends Derived<T> {
  changedAt = 0;

  constructor(scope: Scope, value: T) {
    super(scope, [], () => this.present);
    (this.symbols as SizeSymbol<unknown>[]).push(this);
    this.present = value;
  }

  set(value: T): void {
    if (Object.is(value, this.present)) return;
    this.present = value;
    this.changedAt = ++this.scope.version;
  }
}

export function haveChangedSince(symbols: readonly SizeSymbol<unknown>[], version: number): boolean {
  for (let i = 0; i < symbols.length; i++) {
    if (symbols[i].changedAt > version) return true;
  }
  return false;
}

function isPlainData(value: unknown): value is Record<string, unknown> {
  return Array.isArray(value) || (typeof value === 'object' && value !== null && value.constructor === Object);
}

/** Every part of it that is derived. */
export function derivedIn(lifted: unknown, found: Derived<unknown>[] = []): Derived<unknown>[] {
  if (lifted instanceof Derived) found.push(lifted);
  else if (isPlainData(lifted)) for (const key in lifted) derivedIn(lifted[key], found);
  return found;
}

export function isSymbolic(lifted: unknown): boolean {
  if (typeof lifted !== 'object') return false;
  if (!isPlainData(lifted)) return lifted instanceof Derived;
  for (const key in lifted) {
    if (isSymbolic(lifted[key])) return true;
  }
  return false;
}

/** A function that copies only the parts that are derived, with what `read` gives for each. */
export function readerOf<T>(lifted: Lifted<T>, read: (part: Derived<unknown>) => unknown = part => part.value): () => T {
  if (lifted instanceof Derived) return () => read(lifted) as T;
  if (!isSymbolic(lifted)) return () => lifted as T;
  const parts = lifted as Record<string, unknown>;
  const keys = Object.keys(parts).filter(key => isSymbolic(parts[key]));
  const readers = keys.map(key => readerOf<unknown>(parts[key], read));
  const places = Array.isArray(parts) ? keys.map(Number) : keys;
  return () => {
    const copy = (Array.isArray(parts) ? parts.slice() : {...parts}) as Record<string, unknown>;
    for (let i = 0; i < places.length; i++) copy[places[i]] = readers[i]();
    return copy as T;
  };
}

/** Its present value, with no guard. So it may choose between ways that are both right, and nothing else. */
export function now<L>(lifted: L): Plain<L> {
  return (typeof lifted !== 'object' ? lifted : lifted instanceof Derived ? lifted.value : readerOf<unknown>(lifted)()) as Plain<L>;
}

export function symbolsOf(parts: readonly Derived<unknown>[]): SizeSymbol<unknown>[] {
  return [...new Set(parts.flatMap(part => part.symbols))];
}

const derivedOf = memoize((compute: (...args: unknown[]) => unknown, args: unknown[]) => {
  const parts = derivedIn(args);
  const read = readerOf<unknown[]>(args);
  return new Derived(parts[0].scope, symbolsOf(parts), () => compute(...read()));
});

/** `compute` is pure, and gets plain values. The same function of the same arguments is one object, and is computed once for a size. */
export function derive<Args extends unknown[], T>(compute: (...args: Args) => T, ...args: LiftedArgs<Args>): T|Derived<T> {
  return isSymbolic(args) ? derivedOf(compute as (...args: unknown[]) => unknown, args) as Derived<T> : compute(...args as Args);
}

const fieldAt = (record: object, key: PropertyKey): unknown => (record as Record<PropertyKey, unknown>)[key];

export function fieldOf<T extends object, Key extends keyof T>(record: T|Derived<T>, key: Key): T[Key]|Derived<T[Key]> {
  return derive(fieldAt, record, key) as T[Key]|Derived<T[Key]>;
}

/** A result to branch on. The recording serves only sizes that give the same. */
export function decide<Args extends unknown[], T>(compute: (...args: Args) => T, ...args: LiftedArgs<Args>): T {
  const result = derive(compute, ...args);
  if (!(result instanceof Derived)) return result;
  result.scope.guards.add(result);
  return result.value;
}

/** For a choice that is right at any size, and is the fastest while `condition` is as `suits` says. That defaults to how it is now. */
export function prefer(condition: boolean|Derived<boolean>, suits = now(condition)): boolean {
  if (condition instanceof Derived) condition.scope.preferences.add(condition, suits);
  return suits;
}

/** Plain numbers, for code that cannot follow sizes. That is always right, but the recording then serves no other values of them. */
export function pinned<L>(lifted: L): Plain<L> {
  if (!isSymbolic(lifted)) return lifted as Plain<L>;
  for (const part of derivedIn(lifted)) {
    part.scope.guards.add(part);
    part.scope.onPin?.(part.value);
  }
  return now(lifted);
}

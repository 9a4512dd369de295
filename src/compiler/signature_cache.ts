/** A cache whose keys are long lists of integers, and whose entries have weights. When full, it drops the older half. */

interface Entry<T> {
  readonly signature: readonly number[];
  readonly value: T;
  readonly weight: number;
  lastUse: number;
}

/** Its own function, and not the general `sameNumbers`, so that the engine compiles it for small integers alone. */
function areEqual(a: readonly number[], b: readonly number[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) {
    if (a[i] !== b[i]) return false;
  }
  return true;
}

function hashOf(signature: readonly number[]): number {
  let hash = 0;
  for (let i = 0; i < signature.length; i++) hash = Math.imul(hash ^ signature[i] ^ (hash >>> 15), 0x2c1b3c6d);
  return hash;
}

export class SignatureCache<T> {
  /** Of two signatures with one hash, only the later is kept. */
  private readonly entries = new Map<number, Entry<T>>();
  private weight = 0;
  private clock = 0;

  constructor(private readonly maxWeight: number) {}

  get(signature: readonly number[]): T|undefined {
    const entry = this.entries.get(hashOf(signature));
    if (entry === undefined || !areEqual(entry.signature, signature)) return undefined;
    entry.lastUse = ++this.clock;
    return entry.value;
  }

  set(signature: readonly number[], value: T, weight: number): void {
    const hash = hashOf(signature);
    this.remove(hash);
    if (this.weight + weight > this.maxWeight) this.dropOlderHalf();
    this.entries.set(hash, {signature, value, weight, lastUse: ++this.clock});
    this.weight += weight;
  }

  private dropOlderHalf(): void {
    for (const [hash] of [...this.entries].sort(([, a], [, b]) => a.lastUse - b.lastUse)) {
      if (this.weight <= this.maxWeight / 2) break;
      this.remove(hash);
    }
  }

  private remove(hash: number): void {
    this.weight -= this.entries.get(hash)?.weight ?? 0;
    this.entries.delete(hash);
  }
}

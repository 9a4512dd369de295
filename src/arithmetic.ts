/** Integer helpers for sizes and shapes. */

export function ceilDiv(value: number, divisor: number): number {
  return Math.ceil(value / divisor);
}

export function roundUp(value: number, multiple: number): number {
  return ceilDiv(value, multiple) * multiple;
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

/** The smallest power of two that is at least `value`, and at least 1. */
export function ceilPowerOfTwo(value: number): number {
  return value <= 1 ? 1 : 2 ** (32 - Math.clz32(Math.ceil(value) - 1));
}

/** The largest power of two that is at most `value`, and at least 1. */
export function floorPowerOfTwo(value: number): number {
  return value <= 1 ? 1 : 2 ** (31 - Math.clz32(Math.min(value, 2 ** 30)));
}

export function product(values: readonly number[]): number {
  let result = 1;
  for (let i = 0; i < values.length; i++) result *= values[i];
  return result;
}

/** [0, 1, ..., count - 1] */
export function range(count: number): number[] {
  const values: number[] = [];
  for (let i = 0; i < count; i++) values.push(i);
  return values;
}

export function sameNumbers(a: ArrayLike<number>, b: ArrayLike<number>): boolean {
  if (a.length !== b.length) return false;
  for (let i = 0; i < a.length; i++) {
    if (!Object.is(a[i], b[i])) return false;
  }
  return true;
}

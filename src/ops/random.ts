/** Random words as an elementwise op of the index and a key. The key is two host scalars, so nothing is uploaded. */
import {product} from '../arithmetic';
import {elementwiseOperation} from '../compiler/operation';
import type {Graph} from '../graph/graph';
import {type Operand, operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {scalar} from './views';

export type Seed = number|string;
export type Key = readonly [low: Value, high: Value];

const standIns = new WeakSet<Value>();

/** Whether this constant of a trace stands for a word that each replay must draw anew. */
export function standsForFreshWord(value: Value): boolean {
  return standIns.has(value);
}

/** A random host scalar. A trace gets a stand-in that is always zero, so that two traces compare equal. */
export function freshWord(graph: Graph): Value {
  const isTraced = graph.recorder !== null;
  const {value} = scalar(graph, isTraced ? 0 : Math.random() * 2 ** 32, 'int32');
  if (isTraced) standIns.add(value);
  return value;
}

/** All 64 bits of a number, because seeds are often fractions, or a hash of a string. */
export function wordsOfSeed(seed: Seed): Int32Array {
  if (typeof seed === 'number') return new Int32Array(Float64Array.of(seed + 0).buffer);
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(seed)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return new Int32Array(BigUint64Array.of(hash).buffer);
}

export function keyOf(graph: Graph, seed: Seed|null|undefined): Key {
  if (seed == null) return [freshWord(graph), freshWord(graph)];
  const [low, high] = wordsOfSeed(seed);
  return [scalar(graph, low, 'int32').value, scalar(graph, high, 'int32').value];
}

/** Independent int32 numbers with every bit random. The same key gives the same words. */
export function randomWords(graph: Graph, key: Key, shape: readonly number[]): Operand {
  return operand(graph.add(elementwiseOperation('RandomWord', 2, 'int32'), key, product(shape), 'int32'), shape);
}

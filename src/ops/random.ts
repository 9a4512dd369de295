/** Random words as an elementwise op of the index and a key. The key is two host scalars, so nothing is uploaded. */
import {elementwiseOperation} from '../compiler/primitive';
import type {Graph} from '../graph/graph';
import {type Operand, operand} from '../graph/operand';
import type {Value} from '../graph/value';
import {type Dim, productOf} from '../symbolic/dim';
import type {SeedSeries} from './seed_series';
import {scalar} from './views';

export type Seed = number|string;
export type Key = readonly [low: Value, high: Value];

function anyWord(): number {
  return Math.random() * 2 ** 32;
}

/** A random host scalar, or the next of a series. A trace gets a stand-in that is always zero, so that two traces compare equal. */
export function freshWord(graph: Graph, series?: SeedSeries): Value {
  const {recorder, isRehearsing} = graph;
  // A rehearsal's results are dropped, so it takes nothing from a series.
  const {value} = scalar(graph, recorder !== null ? 0 : series === undefined || isRehearsing ? anyWord() : series.next(), 'int32');
  if (recorder !== null) value.redraw = series?.reserve(recorder) ?? anyWord;
  return value;
}

/** What a replay binds in place of a constant of its trace. */
export function refreshed(graph: Graph, constant: Value): Value {
  return constant.redraw === null ? constant : scalar(graph, graph.isRehearsing ? anyWord() : constant.redraw(), 'int32').value;
}

/** All 64 bits of a number, because seeds are often fractions, or a hash of a string. */
function wordsOfSeed(seed: Seed): Int32Array {
  if (typeof seed === 'number') return new Int32Array(Float64Array.of(seed + 0).buffer);
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(seed)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return new Int32Array(BigUint64Array.of(hash).buffer);
}

export function wordOfSeed(seed: number): number {
  const [low, high] = wordsOfSeed(seed);
  return Math.imul(low, 0x9e3779b1) ^ high;
}

export function keyOf(graph: Graph, seed: Seed|SeedSeries|null|undefined): Key {
  if (seed == null) return [freshWord(graph), freshWord(graph)];
  if (typeof seed === 'object') return [freshWord(graph, seed), scalar(graph, seed.start, 'int32').value];
  const [low, high] = wordsOfSeed(seed);
  return [scalar(graph, low, 'int32').value, scalar(graph, high, 'int32').value];
}

/** Independent int32 numbers with every bit random. The same key gives the same words. */
export function randomWords<D extends Dim>(graph: Graph, key: Key, shape: readonly D[]): Operand<D> {
  return operand(graph.add(elementwiseOperation('RandomWord', 2, 'int32'), key, productOf(shape), 'int32'), shape);
}

/**
 * Assertions: ops that pass a value on, and fail every read that depends on it if a number is out of range. They fuse like any
 * elementwise op, so the assertion on a gather's indices runs inside the gather.
 */
import type {Graph} from '../graph/graph';
import {deviceDType, type Operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import type {FaultMessage} from '../runtime/errors/verdicts';
import {now} from '../symbolic/derived';
import {type Dim, type Dims, subtract} from '../symbolic/dim';
import {apply, cast} from './elementwise';
import {noteHostWork} from './outgrown';
import {scalar} from './views';

/** Both ends belong to it. */
export type Range = readonly [least: Dim, most: Dim];

/**
 * `x`, asserted by the test that the integers `tested`, of the same shape, are in range. With several ranges they are tuples, with
 * a range for each column. Numbers that have a host copy are tested at once.
 */
export function asserting<D extends Dim>(
    graph: Graph, x: Operand<D>, tested: Operand<D>, ranges: readonly Range[], message: FaultMessage): Operand<D> {
  const host = tested.value.host as NumericArray|null;
  host?.forEach((number, i) => {
    const [least, most] = ranges[i % ranges.length].map(now);
    if (!(number >= least && number <= most)) throw new Error(message(number, least, most));
  });
  // A recording may be bound to other sizes, and so to other ranges.
  if (host !== null && graph.recorder === null) return x;
  const origin = graph.origin?.label ?? null;
  const int = (number: Dim): Operand => scalar(graph, number, 'int32');
  const asserted = ranges.reduce((passed, [least, most], column) => {
    // The message travels with a leaf, so that equal assertions of different nodes share their operations, plans and shaders.
    const leaf = int(0);
    leaf.value.faultMessage = origin === null ? message : (...numbers) => `${origin}: ${message(...numbers)}`;
    const operands = [passed, tested, int(least), int(most)];
    return ranges.length === 1 ? apply(graph, 'Assert', ...operands, leaf) :
                                 apply(graph, 'AssertColumn', ...operands, int(ranges.length), int(column), leaf);
  }, x);
  return cast(graph, asserted, deviceDType(x));
}

/** For a kernel of TF.js's, which has tested indices with a host copy in the words of the cpu backend. */
export function checkedIndices<D extends Dim>(graph: Graph, indices: Operand<D>, limits: Dims, kernel: string): Operand<D> {
  if (indices.value.host !== null) {
    const onGpu = ({x}: Record<string, Operand<D>>, other: Graph): Operand<D> => checkedIndices(other, x, limits.map(() => 1), kernel);
    noteHostWork(graph, `indices ${limits.length}`, {x: indices}, onGpu);
    return indices;
  }
  const message: FaultMessage = (found, least, most) => `${kernel}: the index value ${found} is not in [${least}, ${most}]`;
  // What is made of such indices would be a constant, and would not depend on the assertion.
  if (limits.includes(0)) throw new Error(`${kernel}: it has indices into an empty axis`);
  const integers = cast(graph, indices, 'int32');
  return asserting(graph, integers, integers, limits.map(limit => [0, subtract(limit, 1)]), message);
}

/** Scan and SequenceMap: loops that make a trip for each part of their inputs. */
import {range} from '../../arithmetic';
import {pinned} from '../../symbolic/derived';
import {check} from '../errors';
import {INT64} from '../file/element_types';
import {type GraphNode, required} from '../lowering/graph_node';
import type {ControlRun, Pass, Routine, Running} from '../running/steps';
import {padOrCrop, sliceAxis, withoutAxes} from '../values/rearrange';
import {isTensorType, Sequence} from '../values/sequence';
import type {OnnxValue} from '../values/value';
import {assertCarries, assertIsTensorOf, collectedTypes, Collector, flowOfSizes, flowsBetween} from './iteration';
import type {ControlOperator} from './operator';

interface Scanner {
  readonly stateCount: number;
  /** Of each scanned input. */
  readonly axes: readonly number[];
  readonly reversals: readonly number[];
  readonly newCollector: () => Collector;
}

function partAt(x: OnnxValue, axis: number, index: number): OnnxValue {
  return withoutAxes(sliceAxis(x, x.axis(axis), index, 1), [x.axis(axis)]);
}

function commonLength(lengths: readonly number[]): number {
  check(lengths.every(length => length === lengths[0]), () => `its inputs have the lengths ${[...new Set(lengths)].join(' and ')}`);
  return lengths[0];
}

function* scan({stateCount, axes, reversals, newCollector}: Scanner, body: Routine, pass: Pass, inputs: OnnxValue[]): Running<OnnxValue[]> {
  const scanned = inputs.slice(stateCount, stateCount + axes.length);
  const length = commonLength(scanned.map((x, i) => pinned(x.dims[x.axis(axes[i])])));
  const collector = newCollector();
  let states = pass.slots.holdResults(() => inputs.slice(0, stateCount));
  for (let trip = 0; trip < length; trip++) {
    const parts = pass.slots.holdResults(() => scanned.map((x, i) => partAt(x, axes[i], reversals[i] ? length - 1 - trip : trip)));
    const results = yield* pass.trip(body, [...states, ...parts]);
    states = results.slice(0, stateCount) as OnnxValue[];
    collector.add(results.slice(stateCount));
  }
  return [...states, ...collector.stacked(pass.slots)];
}

function scanning(scanner: Scanner): (bodies: readonly Routine[]) => ControlRun {
  return ([body]) => (pass, inputs) => scan(scanner, body, pass, inputs as OnnxValue[]);
}

/** At opset 8 every value has a batch axis first, and each example may have a length of its own, after which its outputs are zeros. */
function scanningBatches(scanner: Scanner, newCollector: () => Collector): (bodies: readonly Routine[]) => ControlRun {
  const {stateCount, axes} = scanner;
  return ([body]) => function* (pass, [givenLengths, ...others]) {
    const [lengths, inputs] = [givenLengths as OnnxValue|undefined, others.slice(0, stateCount + axes.length) as OnnxValue[]];
    if (lengths?.isOnHost === false) yield [lengths];
    const batch = commonLength([...inputs.map(x => pinned(x.dims[x.axis(0)])), ...lengths === undefined ? [] : [lengths.size]]);
    const longest = commonLength(inputs.slice(stateCount).map(x => pinned(x.dims[x.axis(1)])));
    const collector = newCollector();
    for (let example = 0; example < batch; example++) {
      const length = lengths?.numbers()[example] ?? longest;
      check(lengths === undefined || (length > 0 && length <= longest), () => `its sequence_lens has ${length}, for ${longest} steps`);
      // An empty example never runs the body, but takes time all the same.
      if (length === 0) yield* pass.countTrip();
      const parts = pass.slots.holdResults(() =>
          inputs.map(x => partAt(x, 0, example)).map((x, i) => i < stateCount ? x : sliceAxis(x, 0, 0, length)));
      const results = yield* scan(scanner, body, pass, parts);
      collector.add(pass.slots.holdResults(() => results.map((y, i) =>
          i < stateCount ? y : padOrCrop(y, y.dims.map(() => 0), y.dims.map((_, axis) => axis === 0 ? longest - length : 0)))));
      for (const value of [...parts, ...results]) pass.slots.release(value);
    }
    return collector.stacked(pass.slots);
  };
}

function listFor(node: GraphNode, name: string|null, count: number): number[] {
  const list = (name === null ? undefined : node.ints(name)) ?? range(count).fill(0);
  check(list.length === count, () => `its ${name} has ${list.length} entries, not ${count}`);
  check(!name?.endsWith('directions') || list.every(entry => entry === 0 || entry === 1), () => `its ${name} must be 0 or 1`);
  return list;
}

export const Scan: ControlOperator = (node, wired, bodyOf) => {
  const hasBatches = node.opset < 9;
  const [inputs, types] = [wired.inputs.slice(Number(hasBatches)), wired.types.slice(Number(hasBatches))];
  if (hasBatches && node.hasInput(0)) assertIsTensorOf(INT64, wired.types[0], 'sequence_lens');
  check(types.every(type => type !== undefined && isTensorType(type)), () => 'each of its inputs must be a tensor');
  const scanCount = required(node.int('num_scan_inputs'), 'num_scan_inputs');
  check(scanCount >= 1 && scanCount <= inputs.length, () => `its num_scan_inputs is ${scanCount}, for ${inputs.length} inputs`);
  const stateCount = inputs.length - scanCount;
  const body = bodyOf('body', types);
  check(body.types.length >= stateCount, () => `its body has ${body.types.length} outputs, and needs at least ${stateCount}`);
  assertCarries(types.slice(0, stateCount), body.types);
  const collected = collectedTypes(body, stateCount);
  const ofOutputs = (name: string): number[] => listFor(node, hasBatches ? null : name, collected.types.length);
  const scanner = {
    stateCount,
    axes: listFor(node, hasBatches ? null : 'scan_input_axes', scanCount),
    reversals: listFor(node, hasBatches ? 'directions' : 'scan_input_directions', scanCount),
    newCollector: Collector.factory(collected, ofOutputs('scan_output_axes'), ofOutputs('scan_output_directions')),
  };
  return {
    types: body.types,
    flows: [
      flowOfSizes(wired.inputs.slice(0, Number(hasBatches))),
      ...flowsBetween(inputs, body.inputs), ...flowsBetween(inputs.slice(0, stateCount), wired.outputs),
      ...flowsBetween(body.outputs.slice(0, stateCount), body.inputs), ...flowsBetween(body.outputs, wired.outputs),
    ],
    runWith: !hasBatches ? scanning(scanner) :
        scanningBatches(scanner, Collector.factory(collectedTypes(body, 0), body.types.map(() => 0), [])),
  };
};

function mapping(inputCount: number, newCollector: () => Collector): (bodies: readonly Routine[]) => ControlRun {
  return ([body]) => function* (pass, withCaptures) {
    const inputs = withCaptures.slice(0, inputCount);
    const length = commonLength(inputs.filter(input => input instanceof Sequence).map(sequence => sequence.length));
    const collector = newCollector();
    for (let trip = 0; trip < length; trip++) {
      const parts = pass.slots.holdResults(() => inputs.map(input => input instanceof Sequence ? input.backing[trip] : input));
      collector.add(yield* pass.trip(body, parts));
    }
    const results = pass.slots.holdResults(() => collector.lists.map(list => new Sequence(list)));
    for (const value of collector.lists.flat()) pass.slots.release(value);
    return results;
  };
}

export const SequenceMap: ControlOperator = (_, {inputs, outputs, types}, bodyOf) => {
  check(types[0]?.isSequence === true, () => 'its first input must be a sequence');
  check(types.every(type => type !== undefined && !type.isOptional), () => 'each of its inputs must be a sequence or a tensor');
  const body = bodyOf('body', types.map(({element}) => ({element})));
  const collected = collectedTypes(body, 0);
  return {
    types: collected.types.map(({element}) => ({element, isSequence: true})),
    flows: [...flowsBetween(inputs, body.inputs), ...flowsBetween(body.outputs, outputs)],
    runWith: mapping(inputs.length, Collector.factory(collected, [], [])),
  };
};

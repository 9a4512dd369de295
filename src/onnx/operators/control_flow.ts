/** If and Loop, and the table of operators that have subgraphs. */
import {range} from '../../arithmetic';
import {check} from '../errors';
import {BOOL, INT64} from '../file/element_types';
import type {ControlRun, Routine} from '../running/steps';
import {integers} from '../values/host';
import {type Item, type ItemType, typeText} from '../values/sequence';
import {OnnxValue} from '../values/value';
import {assertCarries, assertIsTensorOf, collectedTypes, Collector, flowOfSizes, flowsBetween} from './iteration';
import type {Body, Control, ControlOperator} from './operator';
import {Scan, SequenceMap} from './scans';

function branchFor(condition: number): number {
  return condition === 0 ? 1 : 0;
}

function branching(branches: readonly Routine[]): ControlRun {
  return function* (pass, [condition]) {
    return yield* pass.run(branches[branchFor(yield* pass.number(condition as OnnxValue))], []);
  };
}

const If: ControlOperator = (_, {inputs, outputs, types}, bodyOf) => {
  check(inputs.length === 1 && types[0] !== undefined, () => 'it must have one input');
  assertIsTensorOf(BOOL, types[0], 'condition');
  const branches = [bodyOf('then_branch', []), bodyOf('else_branch', [])];
  const [first, second] = branches.map(branch => branch.types);
  check(first.length === outputs.length && second.length === outputs.length, () =>
      `it has ${outputs.length} outputs, and its branches have ${first.length} and ${second.length}`);
  return {
    types: first.map((type, i): ItemType => {
      check(type.element === second[i].element && !type.isSequence === !second[i].isSequence, () =>
          `its branches give ${typeText(type)} and ${typeText(second[i])} for output ${i}`);
      return {...type, isOptional: type.isOptional || second[i].isOptional};
    }),
    flows: [flowOfSizes(inputs), ...branches.flatMap(branch => flowsBetween(branch.outputs, outputs))],
    runWith: branching,
    branchFor,
  };
};

/** As in onnxruntime, the body's condition ends a loop even if the node was given none. */
function looping(carriedTypes: readonly ItemType[], ranks: Body['inputRanks'], newCollector: () => Collector): Control['runWith'] {
  const count = carriedTypes.length;
  const [tripShape, conditionShape] = [ranks[0], ranks[1]].map(rank => rank === 1 ? [1] : []);
  const goesOn = OnnxValue.onHost([1], conditionShape, 'bool');
  return ([body]) => function* (pass, inputs) {
    const [givenLimit, givenCondition] = inputs as (OnnxValue|undefined)[];
    const unread = [givenLimit, givenCondition].filter(value => value?.isOnHost === false && value.size === 1) as OnnxValue[];
    if (unread.length > 0) yield unread;
    const limit = givenLimit?.number() ?? Infinity;
    const collector = newCollector();
    let state: Item[] = [givenCondition ?? goesOn, ...inputs.slice(2, 2 + count)];
    for (const item of state) pass.slots.hold(item);
    for (let trip = 0; trip < limit && (yield* pass.number(state[0] as OnnxValue)) !== 0; trip++) {
      // The condition is known by now, so the body need not ask the GPU for it again.
      const known = [integers([trip], tripShape), goesOn];
      for (const value of known) pass.slots.hold(value);
      pass.slots.release(state[0]);
      const results = yield* pass.trip(body, [...known, ...state.slice(1)]);
      state = results.slice(0, 1 + count);
      collector.add(results.slice(1 + count));
    }
    pass.slots.release(state[0]);
    const finals = state.slice(1);
    check(finals.every((item, i) => item !== null || carriedTypes[i].isOptional), () => 'it makes no trip, and an optional input is empty');
    return [...finals, ...collector.stacked(pass.slots)];
  };
}

const Loop: ControlOperator = (_, {inputs, outputs, types: [limitType, conditionType, ...initialTypes]}, bodyOf) => {
  if (limitType !== undefined) assertIsTensorOf(INT64, limitType, 'count of trips');
  if (conditionType !== undefined) assertIsTensorOf(BOOL, conditionType, 'condition');
  check(!initialTypes.includes(undefined as never), () => 'an initial value is missing');
  const count = initialTypes.length;
  const body = bodyOf('body', [{element: INT64}, {element: BOOL}, ...initialTypes]);
  check(body.types.length > count, () => `its body has ${body.types.length} outputs, and needs at least ${count + 1}`);
  assertIsTensorOf(BOOL, body.types[0], 'body\'s condition');
  const carriedTypes = body.types.slice(1, 1 + count);
  assertCarries(initialTypes, carriedTypes);
  const scanned = collectedTypes(body, 1 + count);
  const [initial, carried] = [inputs.slice(2), body.inputs.slice(2)];
  return {
    types: [...carriedTypes, ...scanned.types],
    flows: [
      flowOfSizes([...inputs.slice(0, 2), body.outputs[0]]),
      ...flowsBetween(initial, carried), ...flowsBetween(initial, outputs),
      ...flowsBetween(body.outputs.slice(1), carried), ...flowsBetween(body.outputs.slice(1), outputs),
    ],
    runWith: looping(carriedTypes, body.inputRanks, Collector.factory(scanned, range(scanned.types.length).fill(0), [])),
  };
};

export const CONTROL_FLOW: ReadonlyMap<string, ControlOperator> = new Map(Object.entries({If, Loop, Scan, SequenceMap}));

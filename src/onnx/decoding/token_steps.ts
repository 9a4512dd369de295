/** The steps of a graph for one token, with each GroupQueryAttention on a store. */
import {assertHasAngles, type GroupQuery, Input, scoringOf, splitHeads} from '../operators/group_query_attention';
import {anglesAt, assertAnglesFit, positionsOfTokens} from '../operators/rotary';
import {NO_SLOT, type Step} from '../slots';
import type {Routine} from '../steps';
import type {OnnxValue} from '../value';
import {StoreSteps, type TokenRoutine} from './stores';

export type AttentionStep = Step&{readonly groupQuery: GroupQuery};

export function slotOf({inputs}: Step, input: Input): number {
  return inputs[input] ?? NO_SLOT;
}

export function pastsOf(step: Step): number[] {
  return [slotOf(step, Input.PastKey), slotOf(step, Input.PastValue)];
}

/** The slots of the cosines and the sines. */
function anglesFor(layer: AttentionStep, steps: StoreSteps, position: number): number[] {
  const tables = [slotOf(layer, Input.Cos), slotOf(layer, Input.Sin)];
  const ids = slotOf(layer, Input.PositionIds);
  if (!layer.groupQuery.rotates) return [NO_SLOT, NO_SLOT];
  if (ids !== NO_SLOT) {
    return tables.map(table => steps.shared('rows', [table, ids, steps.shapes], (all: OnnxValue, given: OnnxValue, shapes: OnnxValue) =>
        anglesAt(all, positionsOfTokens(given, shapes.numbers()[0], 1))));
  }
  steps.keep(steps.shared('check', [position, tables[0]], (at: OnnxValue, cos: OnnxValue) => {
    assertHasAngles(cos, at.number() + 1);
    return at;
  }));
  return tables;
}

/**
 * Each of `layers` has pasts that are inputs of the graph, and presents that only the caller gets. The `varying` inputs change their
 * shapes or their host values. After the graph's own inputs the routine takes the token's position, and the rows of the new caches.
 */
export function tokenRoutineOf(
    main: Routine, layers: readonly AttentionStep[], varying: ReadonlySet<number>, newSlot: () => number): TokenRoutine {
  const steps = new StoreSteps(
      layers.map(layer => ({heads: layer.groupQuery.heads, pasts: pastsOf(layer), presents: layer.outputs.slice(1, 3)})), newSlot);
  const [position, length] = [newSlot(), newSlot()];
  steps.open(position);
  for (const step of main.steps) {
    const i = layers.indexOf(step as AttentionStep);
    if (i < 0) {
      steps.add(step);
      continue;
    }
    const layer = layers[i];
    const {groupQuery} = layer;
    const hasOwnAngles = slotOf(layer, Input.PositionIds) !== NO_SLOT;
    const inputs = [...layer.inputs.slice(0, Input.PastKey), ...anglesFor(layer, steps, position)];
    steps.attend(i, {...layer, inputs}, slotOf(layer, Input.Bias), (query, key, value, cos, sin) => {
      const qkv = splitHeads(groupQuery, query, key, value);
      const [texts, , heads, headSize] = qkv[0].shape;
      if (cos !== undefined) assertAnglesFit(cos, sin, headSize);
      return {
        ...scoringOf(groupQuery, headSize), qkv, headSize, angles: cos && {cos, sin}, isInterleaved: groupQuery.isInterleaved, hasOwnAngles,
        shape: [texts, 1, heads * headSize],
      };
    });
  }
  const token = steps.close(length, {inputs: [...main.inputs, position, length], outputs: main.outputs});
  const own = token.routine.steps.filter(step => !token.isSteady.has(step)) as Step[];
  // Then no call need be watched first. A control step has no opType, and nor has one on sequences.
  if (own.every(({opType, inputs}) => opType !== undefined && !inputs.some(slot => varying.has(slot)))) {
    for (const step of own) token.isSteady.set(step, true);
  }
  return token;
}

/**
 * Proves that a prompt with no padding gives the same results in chunks as in one piece. It follows each value through the steps.
 * A node that no rule covers makes its results unknown, and with them all that is computed from those.
 */
import type {LoweredGraph} from '../lowering/lower';
import {NO_SLOT} from '../running/slots';
import type {AnyStep} from '../running/steps';
import type {OnnxValue} from '../values/value';
import {ABSENT, constantSize, type Fact, listFact, UNKNOWN} from './facts';
import {SIZE_RULES, uniformResult} from './size_rules';
import {STATE_RULES} from './state_rules';
import {TOKEN_RULES} from './token_rules';

export function fixedFact(value: OnnxValue): Fact {
  const isList = value.isOnHost && value.dtype === 'int32' && value.rank <= 1;
  return isList ? listFact(value.numbers().map(constantSize), value.rank === 0) : {kind: 'fixed', shape: value.shape};
}

function resultsOf(step: AnyStep, inputs: readonly Fact[], batch: number): readonly Fact[] {
  if (!('run' in step) || step.opType === undefined || step.summary === undefined) return [];
  const {opType, summary, outputs} = step;
  const counts = inputs.flatMap(input => input.kind === 'last' ? input.count : []);
  if (counts.length > 0 && inputs.every(({kind}) => kind === 'last' || kind === 'fixed')) {
    return outputs.map(() => ({kind: 'last', count: Math.max(...counts)}));
  }
  return [SIZE_RULES[opType]?.(inputs, summary, batch) ?? TOKEN_RULES[opType]?.(inputs, summary, batch) ??
      STATE_RULES[opType]?.(inputs, summary, batch) ?? uniformResult(opType, inputs) ?? []].flat();
}

/** What follows for the graph's outputs from these facts about its inputs. */
export function factsOfOutputs({main, constants}: LoweredGraph, inputs: readonly Fact[], batch: number): Fact[] {
  const facts = new Map([[NO_SLOT, ABSENT], ...main.inputs.map((slot, i) => [slot, inputs[i]] as const)]);
  const factOf = (slot: number): Fact => facts.get(slot) ?? (constants[slot] === undefined ? UNKNOWN : fixedFact(constants[slot]));
  const extended = new Set<number>();
  for (const step of main.steps) {
    const given = step.inputs.map(factOf);
    const results = resultsOf(step, given, batch);
    // A second node that extends a past would, from the second chunk on, see the first one's entries.
    const areFirst = results.every(fact =>
        fact.kind !== 'present' || given.includes(fact) || extended.size < extended.add(fact.input).size);
    step.outputs.forEach((slot, i) => slot !== NO_SLOT && facts.set(slot, areFirst ? results[i] ?? UNKNOWN : UNKNOWN));
  }
  return main.outputs.map(factOf);
}

/** Decides whether a call is a long prompt that may run in chunks, and where those end. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {range} from '../../arithmetic';
import type {LoweredGraph} from '../lowering/lower';
import type {Running} from '../running/steps';
import {OnnxValue} from '../values/value';
import type {Fact} from './facts';
import {factsOfOutputs, fixedFact} from './proof';
import {STATES} from './state_rules';
import {ATTENTION, PASTS} from './token_rules';

/** The places of a decoder's inputs. They are only a guess, which the proof then bears out or not. */
interface Roles {
  readonly mask: number;
  readonly pasts: ReadonlySet<number>;
  readonly states: ReadonlySet<number>;
}

export interface Chunking {
  readonly inputs: readonly Fact[];
  readonly outputs: readonly Fact[];
  readonly batch: number;
  /** The length of the caches before the prompt. */
  readonly past: number;
  /** For each chunk, how many of the prompt's tokens are done after it. */
  readonly ends: readonly number[];
}

const rolesByGraph = new WeakMap<LoweredGraph, Roles>();

function rolesIn(graph: LoweredGraph): Roles {
  if (!rolesByGraph.has(graph)) {
    const {steps, inputs} = graph.main;
    const placesAt = (positionsOf: (opType: string) => number[]): Set<number> => new Set(steps.flatMap(step =>
        'run' in step ? positionsOf(step.opType ?? '').map(position => inputs.indexOf(step.inputs[position])) : []).filter(i => i >= 0));
    const [pasts, states] = [placesAt(opType => opType === ATTENTION ? PASTS : []), placesAt(opType => [STATES[opType] ?? []].flat())];
    rolesByGraph.set(graph, {mask: pasts.size === 0 ? -1 : graph.inputNames.findIndex(name => /mask/i.test(name)), pasts, states});
  }
  return rolesByGraph.get(graph) as Roles;
}

export function mayRunInChunks(graph: LoweredGraph): boolean {
  return rolesIn(graph).mask >= 0;
}

/** Every decode comes here too, and so leaves at once. `values` gives the inputs as a run sees them. */
export function* chunkingOf(
    graph: LoweredGraph, tensors: readonly Tensor[], valueOf: (input: Tensor) => OnnxValue, mostTokens: number): Running<Chunking|null> {
  const roles = rolesIn(graph);
  if (roles.mask < 0) return null;
  const [firstPast] = roles.pasts;
  const mask = OnnxValue.of(tensors[roles.mask]);
  const [[batch, total], past] = [mask.shape, OnnxValue.of(tensors[firstPast]).shape[2]];
  const tokens = total - past;
  if (mask.rank !== 2 || batch === 0 || !(tokens > mostTokens)) return null;
  const inputs = tensors.map(valueOf).map((value, place): Fact => {
    const {shape} = value;
    if (place === roles.mask) return {kind: 'mask'};
    if (roles.pasts.has(place)) return shape[2] === past ? {kind: 'past', input: place} : {kind: 'unknown'};
    if (roles.states.has(place)) return {kind: 'state', input: place};
    if (shape.length === 3 && shape[1] === batch && shape[2] === tokens) return {kind: 'streams'};
    return shape[0] === batch && shape[1] === tokens ? {kind: 'per token', perToken: 1, rest: shape.slice(2)} : fixedFact(value);
  });
  const outputs = factsOfOutputs(graph, inputs, batch);
  const presents = new Set(outputs.flatMap(fact => fact.kind === 'present' ? fact.input : []));
  const lastTokens = Math.max(1, ...outputs.map(fact => fact.kind === 'last' ? fact.count : 0));
  const isProven = outputs.every(({kind}) => ['per token', 'last', 'present'].includes(kind)) &&
      presents.size === roles.pasts.size + roles.states.size;
  if (!isProven || lastTokens > mostTokens) return null;
  yield [mask];
  if (!Array.from(mask.elements()).every(element => element === 1)) return null;
  const ends = range(Math.ceil(tokens / mostTokens) - 1).map(i => Math.min((i + 1) * mostTokens, tokens - lastTokens));
  return {inputs, outputs, batch, past, ends: [...ends, tokens]};
}

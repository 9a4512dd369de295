/** Times the variants of an op on this adapter. */
import {util} from '@tensorflow/tfjs-core';
import {clamp, product} from '../arithmetic';
import {levelOf, plannerFor} from '../compiler/compiler';
import type {NodeList} from '../compiler/node';
import {isMeaning, type Meaning} from '../compiler/operation';
import type {TensorType} from '../compiler/primitive';
import {rewrite} from '../compiler/rewrite';
import type {DeviceProfile} from '../device_profile';
import type {Graph} from '../graph/graph';
import {type Operand, operand} from '../graph/operand';
import {Snapshot} from '../graph/snapshot';
import {partOf, repeated} from '../graph/trial';
import type {Value} from '../graph/value';
import type {Plan} from '../runtime/plan';
import type {ByteFormat} from '../wgsl/storage';
import {type Chooser, insistingOn, nameOf, type Tunable} from './choices';

/** Browsers round GPU timestamps to 0.1 ms, so a variant is repeated for about this long and timed from outside. */
const BURST_MS = 4;
const MOST_REPEATS = 256;
/** A GPU lowers its clocks while it waits for the compiler. */
const WAKE_UP_MS = 100;
const ROUNDS = 4;
/** A smaller gain may be noise. */
const WORTHWHILE = 0.97;
/** A sample is a rough guide, so only a variant that it shows to be this many times slower than another is dropped. */
const HOPELESS = 3;

interface Variant {
  readonly plan: Plan;
  readonly leaves: readonly Value[];
}

/** These read other operands than the products that they replace, and have variants of their own or none. */
const REPLACEMENTS = ['blockProduct', 'integerProduct', 'matrixProduct'] as const;

export function meaningsToTune(list: NodeList, profile: DeviceProfile): Meaning[] {
  const {nodes, order} = levelOf('eager') === 'off' ? list : rewrite(list, {profile, isReplayed: false, servesAnySize: false});
  const isReplaced = (slot: number): boolean => REPLACEMENTS.some(name => isMeaning(nodes[slot].operation, name));
  const kept = list.order.filter(slot => !isReplaced(slot) && !nodes[slot].isInLoad).map(slot => list.nodes[slot]);
  return [...kept, ...order.filter(isReplaced).map(slot => nodes[slot])]
      .flatMap(({operation}) => operation?.kind === 'meaning' ? [operation] : []);
}

/** Zeros would run faster than real data. */
function noise(graph: Graph, {shape, dtype}: TensorType): Operand {
  const values = new (dtype === 'float32' ? Float32Array : Int32Array)(product(shape));
  for (let i = 0; i < values.length; i++) values[i] = (Math.imul(i + 1, 0x9e3779b1) >> 8) / 2 ** 21;
  const value = graph.fromBuffer(graph.runtime.upload(values), values.length, dtype === 'float32' ? dtype : 'int32');
  graph.hold(value);
  return operand(value, shape);
}

/** A plan may compute some inputs in the loads. Where all would need too many bindings, those of one size share a buffer. */
function operandsFor(graph: Graph, {inputs}: Meaning): Operand[] {
  const shared = new Map<string, Operand>();
  return inputs.map(input => {
    const key = `${input.dtype} ${product(input.shape)}`;
    const made = (inputs.length >= graph.profile.maxBindings ? shared.get(key) : undefined) ?? noise(graph, input);
    shared.set(key, made);
    return made;
  });
}

/** By slot. An operand that is not packed in words is stored as bytes by the dispatch that quantizes it. */
function byteOperandsOf({nodes, order: [slot]}: NodeList): Map<number, ByteFormat> {
  const {operation, inputs} = nodes[slot];
  const operands = isMeaning(operation, 'integerProduct') ? [operation.attrs.operands.a, operation.attrs.operands.b] : [];
  return new Map(operands.flatMap(({isPacked, isSigned}, i) => isPacked ? [] : [[inputs[i], isSigned ? 'int8' : 'uint8'] as const]));
}

function variantOf(graph: Graph, meaning: Meaning, chooser: Chooser, operands: readonly Operand[]): Variant {
  graph.beginKernel('tuning', false);
  const snapshot = new Snapshot([graph.add(meaning, operands.map(input => input.value), meaning.size, meaning.result.dtype)], true);
  const list = snapshot.describe();
  const plan = plannerFor(graph.profile)({...list, bytes: byteOperandsOf(list)}, chooser);
  graph.endKernel();
  return {plan, leaves: snapshot.values};
}

/** Milliseconds for each run. */
async function timeBurst(graph: Graph, {plan, leaves}: Variant, repeats: number): Promise<number> {
  const start = util.now();
  graph.run(repeated(plan, repeats), leaves);
  await graph.runtime.finished();
  return (util.now() - start) / repeats;
}

/** Which variants are worth running at full size, judged by a small part of each. The default always is. */
async function screen(graph: Graph, variants: readonly Variant[]): Promise<boolean[]> {
  const samples = variants.map(({plan, leaves}) => ({...sampleOf(plan, graph.profile), leaves}));
  // Queued together, they compile in parallel.
  await Promise.all(samples.map(sample => timeBurst(graph, sample, 1)));
  const canRun = variants.map(({plan}) => graph.runtime.canRun(plan));
  if (samples.every(({share}) => share === 1)) return canRun;
  const times: number[] = [];
  for (const [i, sample] of samples.entries()) {
    times.push(canRun[i] ? Math.min(await timeBurst(graph, sample, 1), await timeBurst(graph, sample, 1)) : Infinity);
  }
  const best = Math.min(...samples.map(({share}, i) => times[i] / share));
  // Up to a burst's length of each time may be the wait for the answer.
  return samples.map(({share}, i) => canRun[i] && (i === 0 || (times[i] - BURST_MS) / share <= HOPELESS * best));
}

export async function tune(graph: Graph, meaning: Meaning, tunable: Tunable<unknown>): Promise<void> {
  const candidates = tunable.candidates();
  if (candidates.length === 1) return;
  const inputs = operandsFor(graph, meaning);
  try {
    const variants = candidates.map(config => variantOf(graph, meaning, insistingOn(tunable, config), inputs));
    const isPromising = await screen(graph, variants);
    let repeats = 1;
    for (const end = util.now() + WAKE_UP_MS; util.now() < end;) {
      repeats = clamp(Math.round(BURST_MS / await timeBurst(graph, variants[0], repeats)), 1, MOST_REPEATS);
    }
    const times = variants.map(() => Infinity);
    for (let round = 0; round < ROUNDS; round++) {
      for (const [i, variant] of variants.entries()) {
        const hasLost = i > 0 && round > 1 && times[i] > 1.5 * Math.min(...times);
        if (isPromising[i] && !hasLost) times[i] = Math.min(times[i], await timeBurst(graph, variant, repeats));
      }
    }
    const best = times.indexOf(Math.min(...times));
    graph.runtime.choices.set(tunable.key(), nameOf(candidates[times[best] < times[0] * WORTHWHILE ? best : 0]));
  } finally {
    for (const {value} of new Set(inputs)) graph.release(value);
  }
}

/** A sample has this part of the work that a dispatch may have. */
const SAMPLE_WORK = 1 / 32;

/** `share` is the part of the heaviest step that the new plan runs. */
function sampleOf(plan: Plan, {maxDispatchWork, threadsToFill}: DeviceProfile): {plan: Plan, share: number} {
  const heaviest = plan.steps.reduce((a, b) => b.work > a.work ? b : a);
  // Fewer threads than fill the device would take no less time, and so make the whole look slow.
  const part = partOf(heaviest, Math.max(maxDispatchWork * SAMPLE_WORK / heaviest.work, threadsToFill / heaviest.threads));
  return {plan: {...plan, steps: plan.steps.map(step => step === heaviest ? part.step : step)}, share: part.share};
}

/** Tells the calls that add one token to the caches of GroupQueryAttention from all others, by lengths that it works out on the host. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {forSizes} from '../host';
import {type HostInput, isAtHand, isHostInput, type ModelInput} from '../host_inputs';
import type {LoweredGraph} from '../lower';
import {LARGEST_HEAD} from '../operators/causal_attention';
import {Input} from '../operators/group_query_attention';
import {NO_SLOT, Slots, type Step} from '../slots';
import type {Routine} from '../steps';
import {type DType, OnnxValue} from '../value';
import {type TokenRoutine, upstreamOf} from './stores';
import {type AttentionStep, pastsOf, slotOf, tokenRoutineOf} from './token_steps';

export interface TokenCall {
  readonly inputs: readonly ModelInput[];
  /** Of the text so far. */
  readonly length: number;
}

function isAttention(step: Routine['steps'][number]): step is AttentionStep {
  return 'groupQuery' in step && step.groupQuery !== undefined;
}

function scalar(number: number): HostInput {
  return {shape: [], dtype: 'int32', elements: Int32Array.of(number)};
}

export class Tokens {
  readonly token: TokenRoutine;
  /** The positions among the inputs of each layer's keys and values in turn. */
  private readonly pasts: readonly number[];
  /** The positions of the inputs that the lengths need, and whether they need their elements or only their shapes. */
  private readonly sources: readonly (readonly [number, boolean])[];

  private constructor(
      private readonly graph: LoweredGraph, layers: readonly AttentionStep[], private readonly lasts: readonly number[],
      private readonly totals: readonly number[], private readonly lengthSteps: readonly Step[], newSlot: () => number) {
    const {main} = graph;
    this.pasts = layers.flatMap(pastsOf).map(slot => main.inputs.indexOf(slot));
    const readBy = (steps: Routine['steps']): Set<number> => new Set([...lasts, ...totals, ...steps.flatMap(step => step.inputs)]);
    const onElements = lengthSteps.filter(({opType}) => opType !== 'Shape' && opType !== 'Size');
    const [needed, read] = [readBy(lengthSteps), readBy(upstreamOf(onElements, [...lasts, ...totals]))];
    this.sources = main.inputs.flatMap((slot, i) => needed.has(slot) ? [[i, read.has(slot)] as const] : []);
    const varying = main.inputs.filter((slot, i) => needed.has(slot) || graph.steeringInputs.includes(i));
    this.token = tokenRoutineOf(main, layers, new Set([...layers.flatMap(pastsOf), ...varying]), newSlot);
  }

  /** Null unless every cache goes straight from an input to an output. */
  static of(graph: LoweredGraph, newSlot: () => number): Tokens|null {
    const {inputs, steps, outputs} = graph.main;
    const layers = steps.filter(isAttention);
    if (layers.length === 0) return null;
    const read = new Set(steps.flatMap(step => step.inputs));
    const hasOwnCaches = (layer: Step): boolean => pastsOf(layer).every(slot => inputs.includes(slot)) &&
        [1, 2].every(i => outputs.includes(layer.outputs[i] ?? NO_SLOT) && !read.has(layer.outputs[i]));
    const [lasts, totals] = [Input.Lasts, Input.Total].map(input => [...new Set(layers.map(layer => slotOf(layer, input)))]);
    const lengthSteps = upstreamOf(steps, [...lasts, ...totals]);
    const isPlain = lengthSteps.every(step => !('control' in step) && !isAttention(step));
    return isPlain && layers.every(hasOwnCaches) ? new Tokens(graph, layers, lasts, totals, lengthSteps as Step[], newSlot) : null;
  }

  /** Null for a call that the token's routine does not serve. Lengths on the GPU are read only with `mayWait`. */
  callFor(inputs: readonly ModelInput[], mayWait: boolean): TokenCall|null {
    const shapes = this.pasts.map(i => inputs[i].shape);
    const [texts, , rows] = shapes[0];
    const fitsStore = (shape: readonly number[], i: number): boolean => shape.length === 4 && shape[0] === texts &&
        shape[1] === shapes[i ^ 1][1] && shape[2] === rows && shape[3] === shapes[i ^ 1][3] &&
        shape[3] % 4 === 0 && shape[3] <= LARGEST_HEAD;
    if (!(texts * rows > 0) || !shapes.every(fitsStore)) return null;
    if (!mayWait && !this.sources.every(([i, isRead]) => !isRead || isAtHand(inputs[i]))) return null;
    const position = this.positionIn(inputs, texts, rows);
    return position === null ? null : {inputs: [...inputs, scalar(position), scalar(Math.max(position + 1, rows))], length: position};
  }

  /** Where all texts add their token. Texts of different lengths would write into rows that their old caches still show. */
  private positionIn(inputs: readonly ModelInput[], texts: number, rows: number): number|null {
    const {constants, main} = this.graph;
    const slots = new Slots(constants.slice());
    try {
      for (const [i, isRead] of this.sources) {
        const input = inputs[i];
        const elements = isHostInput(input) ? input.elements : isRead ? input.dataSync() : null;
        if (!isHostInput(input)) slots.borrow(input);
        slots.set(main.inputs[i], elements === null ? OnnxValue.of(input as Tensor) :
                                                      OnnxValue.onHost(Array.from(elements), input.shape, input.dtype as DType));
      }
      forSizes(() => this.lengthSteps.forEach(step => slots.run(step)));
      const totals = slots.read(this.totals);
      const position = (totals[0].host?.length === 1 ? totals[0].number() : NaN) - 1;
      const areAll = (values: OnnxValue[], count: number, number: number): boolean =>
          values.every(({host}) => host?.length === count && host.every(element => element === number));
      const isUniform = areAll(totals, 1, position + 1) && areAll(slots.read(this.lasts), texts, position);
      return isUniform && position > 0 && position <= rows ? position : null;
    } finally {
      slots.dispose();
    }
  }
}

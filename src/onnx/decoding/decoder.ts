/** Takes the calls that generate a token. Each has a new length, so no recording of the whole model would serve a second one. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {execute} from '../execution';
import {isHostInput, type ModelInput} from '../host_inputs';
import type {LoweredGraph} from '../lower';
import type {Routine} from '../steps';
import type {Shape} from '../value';
import {Stages} from './stages';
import type {Stretch} from './stretch';
import {Tokens} from './tokens';

function isOneLonger(shape: Shape, before: Shape): boolean {
  return shape.length === before.length && shape.every((size, axis) => size >= before[axis]) &&
      shape.reduce((growth, size, axis) => growth + size - before[axis], 0) === 1;
}

/** It inherits the rest, and so sees when the graph is disposed. */
function variantOf(graph: LoweredGraph, changes: Partial<LoweredGraph>): LoweredGraph {
  return Object.assign(Object.create(graph) as LoweredGraph, changes);
}

export class Decoder {
  private readonly tokens: Tokens|null;
  private readonly stages = new Map<Routine, Stages>();
  /** The graph, with the stretches of each routine replayed. */
  private readonly staged: LoweredGraph;
  /** The data of the model's outputs. */
  private readonly given = new WeakSet<object>();
  private lastShapes: readonly Shape[] = [];
  /** The positions of the inputs that were seen to grow. */
  private readonly growing = new Set<number>();

  constructor(graph: LoweredGraph) {
    const tokens = this.tokens = Tokens.of(graph);
    const adapted = (routine: Routine): Routine => {
      if (!this.stages.has(routine)) this.stages.set(routine, new Stages(routine, graph.constants, tokens?.token.isSteady));
      return (this.stages.get(routine) as Stages).next();
    };
    this.staged = variantOf(graph, {adapted});
  }

  get stretches(): Stretch[] {
    return [...this.stages.values()].flatMap(({stretches}) => stretches);
  }

  /** The outputs for one more token in the caches of GroupQueryAttention, or null for any other call. */
  addToken(inputs: readonly ModelInput[], mayWait: boolean): Tensor[]|null {
    const {tokens, staged} = this;
    if (tokens === null || (!mayWait && staged.steeringInputs.some(i => !isHostInput(inputs[i])))) return null;
    try {
      const extended = tokens.inputsFor(inputs, mayWait);
      return extended && execute(variantOf(staged, {main: tokens.token.routine}), extended);
    } catch {
      // Only a run shows that a call has several tokens. The graph's own steps take those, and name what is wrong with a bad call.
      return null;
    }
  }

  /** The graph to run if the call passes back a cache that has grown, whatever its attention is made of. Otherwise null. */
  graphForGrowingCache(inputs: readonly ModelInput[]): LoweredGraph|null {
    const {lastShapes, growing} = this;
    this.lastShapes = inputs.map(({shape}) => shape);
    let continues = false;
    inputs.forEach((input, i) => {
      if (isHostInput(input) || !this.given.has(input.dataId)) return;
      if (isOneLonger(input.shape, lastShapes[i] ?? [])) growing.add(i);
      continues ||= growing.has(i);
    });
    return continues ? this.staged : null;
  }

  noteOutputs(outputs: readonly Tensor[]): void {
    for (const {dataId} of outputs) this.given.add(dataId);
  }

  dispose(): void {
    for (const stretch of this.stretches) stretch.dispose();
  }
}

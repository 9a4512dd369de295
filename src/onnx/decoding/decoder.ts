/** Takes the calls that generate a token. Each has a new length, so no recording of the whole model would serve a second one. */
import type {Tensor} from '@tensorflow/tfjs-core';
import {execute, executeAtOnce} from '../execution';
import {isHostInput, type ModelInput} from '../host_inputs';
import type {LoweredGraph} from '../lower';
import type {Routine} from '../steps';
import type {Shape} from '../value';
import {Growth} from './growth';
import {Stages} from './stages';
import {highestSlotIn, type TokenRoutine} from './stores';
import type {Stretch} from './stretch';
import {type TokenCall, Tokens} from './tokens';

/** Batches of different sizes, say. The oldest makes way. */
const MOST_KINDS_OF_CALL = 8;

/** A graph whose routines each run in stages. */
class StagedGraph {
  private readonly stages = new Map<Routine, Stages>();
  private readonly graph: LoweredGraph;
  private length = 0;

  constructor(graph: LoweredGraph, newSlot: () => number, token?: TokenRoutine) {
    const adapted = (routine: Routine): Routine => {
      if (!this.stages.has(routine)) this.stages.set(routine, new Stages(routine, graph.constants, newSlot, token?.isSteady));
      return (this.stages.get(routine) as Stages).next(this.length);
    };
    this.graph = {...graph, main: token?.routine ?? graph.main, adapted};
  }

  get stretches(): Stretch[] {
    return [...this.stages.values()].flatMap(({stretches}) => stretches);
  }

  execute({inputs, length}: TokenCall, mayWait: boolean): Tensor[] {
    this.length = length;
    return (mayWait ? execute : executeAtOnce)(this.graph, inputs);
  }

  dispose(): void {
    for (const stretch of this.stretches) stretch.dispose();
  }
}

export class Decoder {
  private nextSlot: number;
  /** For a graph with GroupQueryAttention. */
  private readonly grouped: {readonly tokens: Tokens, readonly staged: StagedGraph}|null;
  /** For any other calls whose caches grow. */
  private kinds: {readonly growth: Growth, readonly staged: StagedGraph}[] = [];
  /** For the data of each output, the shapes of the inputs of its call. So other texts may come between a text's tokens. */
  private readonly origins = new WeakMap<object, readonly Shape[]>();
  private lastShapes: readonly Shape[] = [];

  constructor(private readonly graph: LoweredGraph) {
    this.nextSlot = Math.max(highestSlotIn(graph.main) + 1, graph.constants.length);
    const tokens = Tokens.of(graph, this.newSlot);
    this.grouped = tokens && {tokens, staged: new StagedGraph(graph, this.newSlot, tokens.token)};
  }

  get stretches(): Stretch[] {
    return [this.grouped ?? [], this.kinds].flat().flatMap(({staged}) => staged.stretches);
  }

  /**
   * The outputs for one more token, or null for any other call. Only a run shows that some calls are no token. The graph's own
   * steps then take them, and name what is wrong with a bad one.
   */
  addToken(inputs: readonly ModelInput[], mayWait: boolean): Tensor[]|null {
    this.lastShapes = inputs.map(({shape}) => shape);
    if (!mayWait && this.graph.steeringInputs.some(i => !isHostInput(inputs[i]))) return null;
    return this.addToGrouped(inputs, mayWait) ?? this.addToGrowing(inputs, this.lastShapes, mayWait);
  }

  noteOutputs(outputs: readonly Tensor[]): void {
    for (const {dataId} of outputs) this.origins.set(dataId, this.lastShapes);
  }

  dispose(): void {
    for (const stretch of this.stretches) stretch.dispose();
  }

  private readonly newSlot = (): number => this.nextSlot++;

  private addToGrouped(inputs: readonly ModelInput[], mayWait: boolean): Tensor[]|null {
    if (this.grouped === null) return null;
    try {
      const call = this.grouped.tokens.callFor(inputs, mayWait);
      return call && this.grouped.staged.execute(call, mayWait);
    } catch {
      return null;
    }
  }

  /** Null unless an earlier output comes back, one longer than the input in whose place it is. */
  private growthOf(inputs: readonly ModelInput[], shapes: readonly Shape[]): Growth|null {
    const origins = inputs.map(input => isHostInput(input) ? undefined : this.origins.get(input.dataId));
    // The caches of a cross attention come from a text's first call, and the others from its last.
    for (const before of new Set(origins)) {
      const growth = before?.length === shapes.length ? Growth.between(before, shapes) : null;
      if (growth?.inputs.some(i => origins[i] === before)) return growth;
    }
    return null;
  }

  private addToGrowing(inputs: readonly ModelInput[], shapes: readonly Shape[], mayWait: boolean): Tensor[]|null {
    let kind = this.kinds.find(({growth}) => growth.includes(shapes));
    if (kind === undefined) {
      const growth = this.growthOf(inputs, shapes);
      if (growth === null) return null;
      kind = {growth, staged: new StagedGraph(this.graph, this.newSlot)};
      if (this.kinds.push(kind) > MOST_KINDS_OF_CALL) this.kinds.shift()?.staged.dispose();
    }
    try {
      return kind.staged.execute({inputs, length: kind.growth.lengthIn(shapes)}, mayWait);
    } catch {
      // What was learnt may no longer hold.
      this.kinds = this.kinds.filter(other => other !== kind);
      kind.staged.dispose();
      return null;
    }
  }
}

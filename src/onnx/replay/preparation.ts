/** Records a model as it loads, and compiles the shaders that serve every size, so that no call waits for one. */
import {tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import type {SymbolicRecording} from '../../loader_kernels';
import type {Pipeline} from '../../runtime/execute/pipeline_cache';
import type {LoweredGraph} from '../lowering/lower';
import type {DeclaredTensor} from '../lowering/signature';
import {type Enter, rehearse} from '../running/execution';
import {OnnxValue} from '../values/value';
import {guessInputs, isCache, type Situation} from './guesses';
import type {Segments} from './segments';

/** A smaller model is mostly a step of preprocessing. Its few shaders depend on where its inputs are, and any of them is fast enough. */
const LEAST_WEIGHTS = 2 ** 18;
const SINGLE: Situation = {batch: 1, length: 40, past: 0, image: [384, 448]};
const BATCH: Situation = {...SINGLE, batch: 2};
const USUAL_IMAGE = [224, 224] as const;
/** With the first guess, plans for these suit every length from 16 to 4,000. */
const LONGER_LENGTHS = [1600, 200];

export class Preparation {
  private readonly needed = new Set<Pipeline>();
  /** The shapes that were tried, and whether the model took them. */
  private readonly tried = new Map<string, boolean>();

  constructor(
      private readonly backend: WebGPUCustomBackend, private readonly segments: Segments, private readonly graph: LoweredGraph,
      private readonly inputs: readonly DeclaredTensor[], private readonly enter: Enter) {}

  /** Starts to compile the shaders that serve every size. */
  start(): void {
    const {graph, inputs} = this;
    const isLarge = graph.tensors.reduce((sum, tensor) => sum + OnnxValue.of(tensor).size, 0) >= LEAST_WEIGHTS;
    if (inputs.some(isCache)) this.prepareDecoder(isLarge);
    else if (isLarge || inputs.some(({dims}) => dims?.some(size => typeof size === 'string'))) this.prepareOther(isLarge);
  }

  /** Resolves once they are compiled. Meanwhile, and later when the model is idle, it prepares faster plans for likely sizes. */
  async finish(onProgress: (fraction: number) => void): Promise<void> {
    const {needed, segments: {chores}} = this;
    let compiled = 0;
    const all = this.backend.graph.runtime.lifetime.guard(
        Promise.all([...needed].map(pipeline => pipeline.compile().then(() => onProgress(++compiled / needed.size)))));
    do {
      if (needed.size > 0) await Promise.race([all, new Promise(resolve => setTimeout(resolve))]);
    } while (compiled < needed.size && chores.doFirst('when idle'));
    await all;
  }

  private prepareDecoder(isLarge: boolean): void {
    const token = {...SINGLE, length: 1, past: SINGLE.length};
    if (!this.need(SINGLE, false)) return;
    this.need(token, false);
    if (!isLarge) return;
    this.expect([
      ...LONGER_LENGTHS.map(length => ({...SINGLE, length})), {...token, past: LONGER_LENGTHS[0]}, {...SINGLE, past: SINGLE.length},
      BATCH, {...token, batch: BATCH.batch},
    ]);
  }

  /** A recording of a batch serves every batch. Some models leave open a size of image that is in truth fixed. */
  private prepareOther(isLarge: boolean): void {
    // That does not hold where each item has a length on the host.
    const hasLengths = this.graph.steeringInputs.some(i => this.inputs[i].dims?.length === 1 && typeof this.inputs[i].dims[0] === 'string');
    const guesses = hasLengths ? [SINGLE] : [BATCH, SINGLE, {...BATCH, image: USUAL_IMAGE}];
    const first = guesses.find(situation => this.need(situation, true));
    if (first === undefined) return;
    const single = {...first, batch: 1};
    if (first.batch > 1) this.need(single, true);
    if (isLarge) this.expect([single, ...LONGER_LENGTHS.map(length => ({...single, length}))]);
  }

  private expect(situations: readonly Situation[]): void {
    for (const situation of situations) {
      this.segments.chores.add(situation, 'when idle', () => this.rehearse(situation, false, ({plans}) => plans.anticipate()));
    }
  }

  private need(situation: Situation, mayBeLoose: boolean): boolean {
    return this.enter(() => this.rehearse(situation, mayBeLoose, recording => {
      if (situation.past > 0) recording.rehearseCopies();
      for (const pipeline of this.backend.graph.runtime.compile(recording.plans.firstPlan)) this.needed.add(pipeline);
    }));
  }

  /** Returns whether the model takes the inputs that are guessed for this situation. */
  private rehearse(situation: Situation, mayBeLoose: boolean, visit: (recording: SymbolicRecording) => void): boolean {
    const {graph, tried} = this;
    return tidy(() => {
      const inputs = guessInputs(this.inputs, graph.steeringInputs, situation);
      const replayer = this.segments.rehearser(mayBeLoose, visit);
      if (inputs === null || replayer === null) return false;
      const key = `${mayBeLoose} ${inputs.map(({shape}) => shape.join()).join(' ')}`;
      if (!tried.has(key)) tried.set(key, rehearse({graph, inputs, replayer}));
      return tried.get(key) as boolean;
    });
  }
}

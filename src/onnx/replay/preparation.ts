/** Records a model as it loads, and compiles the shaders that serve every size, so that no call waits for one. */
import {type Tensor, tensor, tidy} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {backendForReplay, madeUpTensor, type Pipeline, type SymbolicRecording} from '../../loader_kernels';
import type {LoweredGraph} from '../lowering/lower';
import type {DeclaredTensor} from '../lowering/signature';
import {mayRunInChunks} from '../prefill/chunking';
import {rehearseChunks} from '../prefill/chunks';
import {type Call, type Enter, rehearse} from '../running/execution';
import {MOST_HOST_ELEMENTS} from '../values/host';
import type {NumberArray} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import {type Guess, guessInputs, isCache, type Situation, withoutOnes} from './guesses';
import type {Fit, Segments} from './segments';

/** A smaller model is mostly a step of preprocessing. Its few shaders depend on where its inputs are, and any of them is fast enough. */
const LEAST_WEIGHTS = 2 ** 18;
const SINGLE: Situation = {batch: 1, length: 40, past: 0, image: [384, 448]};
const BATCH: Situation = {...SINGLE, batch: 2};
const USUAL_IMAGE = [224, 224] as const;
/** With the first guess, plans for these suit every length from 16 to 3,750, with no gap. */
const LONGER_LENGTHS = [1500, 240];

type Visit = (recording: SymbolicRecording) => unknown;

const anticipate: Visit = ({plans}) => plans.anticipate();

export class Preparation {
  private readonly needed = new Set<Pipeline>();
  /** The shapes that were tried, and whether the model took them. */
  private readonly tried = new Map<string, boolean>();
  /** Set while no guess has suited the model, and it has had no call to learn from. */
  private needsExample = false;
  /** Each adds a chore. Those would hold up the weights, and so start only once they are sent. */
  private readonly planned: (() => void)[] = [];

  constructor(
      private readonly backend: WebGPUCustomBackend, private readonly segments: Segments, private readonly graph: LoweredGraph,
      private readonly inputs: readonly DeclaredTensor[], private readonly enter: Enter) {}

  /** Starts to compile the shaders that serve every size. */
  start(): void {
    const {graph, inputs} = this;
    const isLarge = graph.tensors.reduce((sum, tensor) => sum + OnnxValue.of(tensor).size, 0) >= LEAST_WEIGHTS;
    if (inputs.some(isCache)) this.needsExample = !this.prepareDecoder(isLarge);
    else if (isLarge || inputs.some(({dims}) => dims?.some(size => typeof size === 'string') ?? true)) {
      this.needsExample = !this.prepareOther(isLarge);
    }
  }

  /**
   * Where the guesses failed, the first real call shows what the model takes. Returns what to do once that call has succeeded, so
   * that the shaders for larger batches compile along with its own.
   */
  learnFrom({inputs, replayer}: Call): (() => void)|null {
    const backend = this.needsExample && replayer !== null ? backendForReplay() : null;
    if (backend !== this.backend) return null;
    const real = inputs.map((input, i): Guess => {
      const {shape, size} = OnnxValue.of(input);
      const host = this.graph.steeringInputs.includes(i) && size <= MOST_HOST_ELEMENTS ? backend.hostCopyOf(input) : null;
      return {shape, dtype: input.dtype, elements: host === null ? 1 : [...host as NumberArray]};
    });
    return () => this.segments.chores.doSoon(() => {
      this.needsExample = false;
      [false, true].some(onlyBatch => this.rehearse(withoutOnes(this.inputs, real, onlyBatch), 'loose', this.startCompiles));
    });
  }

  /** Resolves once they are compiled. Meanwhile, and later when the model is idle, it prepares faster plans for likely sizes. */
  async finish(onProgress: (fraction: number) => void): Promise<void> {
    const {needed, segments: {chores}} = this;
    for (const addChore of this.planned.splice(0)) addChore();
    let compiled = 0;
    const all = this.backend.graph.runtime.lifetime.guard(
        Promise.all([...needed].map(pipeline => pipeline.compile().then(() => onProgress(++compiled / needed.size)))));
    do {
      if (needed.size > 0) await Promise.race([all, new Promise(resolve => setTimeout(resolve))]);
    } while (compiled < needed.size && chores.doFirst('when idle'));
    await all;
  }

  /** Returns whether the model took a guess. */
  private prepareDecoder(isLarge: boolean): boolean {
    const token = {...SINGLE, length: 1, past: SINGLE.length};
    if (!this.need(SINGLE, 'close')) return false;
    this.need(token, 'close');
    if (mayRunInChunks(this.graph)) this.enter(() => rehearseChunks(this.backend));
    if (!isLarge) return true;
    const [longest, ...others] = LONGER_LENGTHS.map(length => ({...SINGLE, length}));
    // Tokens leave no idle time, so the plan for a long prompt cannot wait. A browser is still parsing shaders, and takes no weights yet.
    this.enter(() => this.rehearse(this.guess(longest), 'close', anticipate));
    this.expect([...others, {...token, past: longest.length}]);
    // Few applications have batches, so loading does not wait for their shaders.
    this.atRest([BATCH, {...BATCH, past: LONGER_LENGTHS[1]}], 'any lengths', recording => {
      void recording.plans.isFirstReady;
      recording.anticipateReads();
    });
    this.atRest([{...SINGLE, past: SINGLE.length}, BATCH, {...token, batch: BATCH.batch}], 'close', anticipate);
    return true;
  }

  /** A recording of a batch serves every batch. Some models leave open a size of image that is in truth fixed. */
  private prepareOther(isLarge: boolean): boolean {
    // That does not hold where each item has a length on the host.
    const hasLengths = this.graph.steeringInputs.some(i => this.inputs[i].dims?.length === 1 && typeof this.inputs[i].dims[0] === 'string');
    const guesses = hasLengths ? [SINGLE] : [BATCH, SINGLE, {...BATCH, image: USUAL_IMAGE}];
    const first = guesses.find(situation => this.need(situation, 'loose'));
    if (first === undefined) return false;
    const single = {...first, batch: 1};
    if (first.batch > 1) this.need(single, 'loose');
    if (isLarge) this.expect([single, ...LONGER_LENGTHS.map(length => ({...single, length}))]);
    return true;
  }

  private expect(situations: readonly Situation[]): void {
    const {chores} = this.segments;
    for (const situation of situations) {
      this.planned.push(() => chores.add({}, 'when idle', () => this.rehearse(this.guess(situation), 'close', anticipate)));
    }
  }

  private atRest(situations: readonly Situation[], fit: Fit, visit: Visit): void {
    for (const situation of situations) {
      this.planned.push(() => this.segments.chores.addUnhurried(() => this.rehearse(this.guess(situation), fit, visit)));
    }
  }

  private need(situation: Situation, fit: Fit): boolean {
    return this.enter(() => this.rehearse(this.guess(situation), fit, recording => {
      if (situation.past > 0) recording.rehearseCopies();
      for (const pipeline of this.startCompiles(recording)) this.needed.add(pipeline);
    }));
  }

  private readonly startCompiles = ({plans}: SymbolicRecording): Pipeline[] => this.backend.graph.runtime.compile(plans.firstPlan);

  private guess(situation: Situation): Guess[]|null {
    return guessInputs(this.inputs, this.graph.steeringInputs, situation);
  }

  /** Returns whether the model takes these inputs. */
  private rehearse(guesses: readonly Guess[]|null, fit: Fit, visit: Visit): boolean {
    const {backend, graph, tried} = this;
    const replayer = this.segments.rehearser(fit, visit);
    if (guesses === null || replayer === null) return false;
    const key = `${fit} ${guesses.map(({shape}) => shape.join()).join(' ')}`;
    if (tried.has(key)) return tried.get(key) as boolean;
    const tensorOf = ({shape, dtype, elements}: Guess): Tensor =>
        typeof elements === 'number' ? madeUpTensor(backend, shape, dtype, elements) : tensor([...elements], [...shape], dtype);
    // The steps that run as ops must take nothing from a seed's series.
    backend.graph.isRehearsing = true;
    try {
      const isTaken = tidy(() => rehearse({graph, inputs: guesses.map(tensorOf), replayer}));
      tried.set(key, isTaken);
      return isTaken;
    } finally {
      backend.graph.isRehearsing = false;
    }
  }
}

/** The recordings of one model: which of them serves a call, and when another is made. */
import {engine, type Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {range} from '../../arithmetic';
import {
  backendForReplay, belongsOnHost, Caller, Chores, type Patience, reasonToRunOps, settingsOf, type SymbolicRecording,
} from '../../loader_kernels';
import {isSymbolic} from '../../symbolic/derived';
import {check} from '../errors';
import type {LoweredGraph} from '../lowering/lower';
import type {DeclaredTensor} from '../lowering/signature';
import {sequenceLengthsIn} from '../lowering/step_order';
import {END_OF_REHEARSAL, type Enter} from '../running/execution';
import type {Slots} from '../running/slots';
import type {AnyStep, Replayer, Routine} from '../running/steps';
import {OnnxValue} from '../values/value';
import {inputsOf, recordSegment, type Segment} from './segment';
import {type Expectation, type Sample, SizeHistory} from './symbols';

export const ON_HOST = 'it is so small that the host computes what it can';

/** For each place at which a segment starts. The one that was unused for longest makes way. */
const MOST_RECORDINGS = 16;
/** A step that has tied recordings to this many different sizes runs between them from then on. */
const MOST_PINS = 3;
/** Of a value that was read or made outside a recording. */
const UNKNOWN: Expectation = {names: [], elements: 'all'};
/** Where not even the rank is declared, any size may change. */
const UNDECLARED_SIZES = range(8).map(axis => `#axis ${axis}`);

/**
 * Which recordings will do for a rehearsal. A 'loose' one may have symbols for sizes of 1. One for 'any lengths' also takes the
 * lengths of a batch's sequences as data, so it serves every batch and padding, but copies its caches.
 */
export type Fit = 'close'|'loose'|'any lengths';

/** A place at which segments start. */
interface Start {
  /** The slots that the steps from here on take from those before. */
  readonly inputs: readonly number[];
  readonly history: SizeHistory;
  /** The most recently used comes first. */
  readonly segments: Segment[];
}

function sampleOf({dims, dtype, order, entries, fitsTensor}: OnnxValue): Sample {
  return {dims, dtype, order, entries, fitsTensor};
}

/** Asking TF.js for its backend would start one if there is none, and throw while one is starting. */
function isActive(backend: WebGPUCustomBackend): boolean {
  const {backendInstance, pendingBackendInit} = engine() as unknown as Record<string, unknown>;
  return backendInstance === backend && pendingBackendInit == null;
}

export class Segments implements Replayer {
  /** Why the last call was not a replay. */
  whyEager: string|null = 'it has not been called yet';
  readonly chores = new Chores(chore => this.enter(() => this.doChore(chore)), () => this.isAwaitingGpu);
  private graph: LoweredGraph|null;
  private backend: WebGPUCustomBackend|null = null;
  /** What the recordings were made with. */
  private settings: unknown[] = [];
  private starts = new Map<AnyStep, Start>();
  private readonly expectations = new Map<number, Expectation>();
  private readonly eagerSteps = new Set<AnyStep>();
  private readonly plainInputs = new Set<number>();
  private readonly pins = new Map<AnyStep, Set<string>>();
  private readonly forAnyLengths = new WeakSet<Segment>();
  private readonly caller = new Caller();
  private patience: Patience = 'none';

  /** `declared` has the sizes that the file gives each input: numbers, and names for those that it leaves open. */
  constructor(graph: LoweredGraph, declared: readonly DeclaredTensor['dims'][], private readonly enter: Enter) {
    this.graph = graph;
    declared.forEach((dims, i) => {
      const names = dims?.map(size => typeof size === 'string' ? size : null) ?? UNDECLARED_SIZES;
      this.expectations.set(graph.main.inputs[i], {names, elements: 'large'});
    });
  }

  /** Null where the call must run as ops. */
  replayerFor(inputs: readonly Tensor[]): this|null {
    const backend = backendForReplay();
    if (backend === null || backend.graph.isRehearsing) {
      this.whyEager = 'another backend is active, or a gradient tape or capture needs its ops';
      return null;
    }
    this.whyEager = reasonToRunOps(backend) ??
        (this.fitsHost(backend, inputs) ? ON_HOST : null);
    if (this.whyEager !== null) return null;
    this.moveTo(backend);
    this.chores.noteCall();
    this.patience = backend.graph.runtime.warmUps > 0 ? 'warming up' : this.caller.yields() ? 'none' : 'waits';
    return this;
  }

  replay(slots: Slots, routine: Routine, index: number): number {
    const step = routine.steps[index];
    this.expectCounts(step);
    // An execution that waited for a read may come back to another backend.
    if (this.runsAsOps(step) || backendForReplay() !== this.backend) return this.leave(step, index);
    this.moveTo(this.backend as WebGPUCustomBackend);
    const start = this.startAt(routine, index);
    const segment = this.find(start, slots, routine, index) ?? this.record(routine, index, this.samplesIn(slots, start));
    if (segment === null) return this.leave(step, index);
    segment.replay(slots, this.patience);
    const {plans} = segment.recording;
    // The calls that follow a warm-up may have other sizes.
    if (this.patience === 'warming up') this.backend?.graph.runtime.compile(plans.firstPlan);
    if (plans.urgency !== null) this.chores.add(plans, plans.urgency, () => plans.improve());
    return segment.end;
  }

  /**
   * For a call with guessed inputs. It records each segment that no recording serves, and shows it to `visit`, but runs nothing.
   * Null where calls would run as ops.
   */
  rehearser(fit: Fit, visit: (recording: SymbolicRecording) => void): Replayer|null {
    const backend = backendForReplay();
    if (backend === null || reasonToRunOps(backend) !== null) return null;
    this.moveTo(backend);
    let isPretending = false;
    return {replay: (slots, routine, index) => {
      const step = routine.steps[index];
      // What it would find in pretended data says nothing, but a pretended mask picks everything.
      const findsData = 'run' in step && step.readsData && !step.isEager;
      if (isPretending && findsData && !slots.read(step.inputs).some(input => input?.dtype === 'bool')) throw END_OF_REHEARSAL;
      this.expectCounts(step);
      if (this.runsAsOps(step)) return index;
      const segment = this.findOrGuess(slots, routine, index, fit);
      if (segment === null) return index;
      visit(segment.recording);
      if (segment.end === this.graph?.arranged.steps.length || !segment.pretend(backend, slots)) throw END_OF_REHEARSAL;
      isPretending = true;
      return segment.end;
    }};
  }

  dispose(): void {
    this.clear();
    this.graph = this.backend = null;
    this.eagerSteps.clear();
    this.pins.clear();
  }

  private runsAsOps(step: AnyStep): boolean {
    return this.eagerSteps.has(step) || ('run' in step && step.isEager === true);
  }

  /** Leaves a step to its pass, and tells of the call's first that runs as ops. Host work does not, and a subgraph replays by itself. */
  private leave(step: AnyStep, index: number): number {
    if ('control' in step || step.isEager || step.readsData) return index;
    const cause = this.pins.get(step)?.size === MOST_PINS ? 'needs plain numbers for sizes that keep changing' : 'cannot be recorded';
    this.whyEager ??= `${step.label} ${cause}, so it runs as ops between the parts that replay`;
    return index;
  }

  /** How much a step finds in data is a symbol from the first recording on. */
  private expectCounts(step: AnyStep): void {
    if (!('run' in step) || step.countedAxis === undefined) return;
    const names: string[] = [];
    names[step.countedAxis] = '#count';
    for (const slot of step.outputs) this.expectations.set(slot, {...UNKNOWN, names});
  }

  /** Such a model is only arithmetic on a few numbers, whose results the caller can read without waiting. */
  private fitsHost(backend: WebGPUCustomBackend, inputs: readonly Tensor[]): boolean {
    const isSmall = (tensor: Tensor): boolean =>
        belongsOnHost(OnnxValue.of(tensor).size, tensor.dtype) && backend.handles.find(tensor.dataId)?.value.host != null;
    return inputs.every(isSmall) && (this.graph as LoweredGraph).tensors.every(isSmall);
  }

  /** What was recorded for another backend, device or setting does not hold. Returns whether it was dropped. */
  private moveTo(backend: WebGPUCustomBackend): boolean {
    const settings = [backend.graph.runtime, ...settingsOf(backend)];
    const hasMoved = settings.some((setting, i) => setting !== this.settings[i]);
    if (hasMoved) this.clear();
    this.backend = backend;
    this.settings = settings;
    return hasMoved;
  }

  private clear(): void {
    for (const {segments} of this.starts.values()) segments.forEach(({recording}) => recording.dispose());
    this.starts = new Map();
    this.chores.clear();
  }

  private startAt({steps}: Routine, index: number): Start {
    let start = this.starts.get(steps[index]);
    if (start === undefined) {
      start = {inputs: inputsOf(steps.slice(index), (this.graph as LoweredGraph).constants), history: new SizeHistory(), segments: []};
      this.starts.set(steps[index], start);
    }
    return start;
  }

  private findOrGuess(slots: Slots, routine: Routine, index: number, fit: Fit): Segment|null {
    const start = this.startAt(routine, index);
    const samples = this.samplesIn(slots, start);
    const lengths = fit === 'any lengths' ? sequenceLengthsIn(routine.steps).filter(slot => samples.get(slot)?.entries) : [];
    const suits = (segment: Segment): boolean => lengths.length > 0 ? this.forAnyLengths.has(segment) : fit !== 'close' ||
        !this.isLoose(segment);
    const known = start.segments.find(segment => segment.serves(slots) && suits(segment));
    if (known !== undefined) return known;
    for (const slot of lengths) samples.set(slot, {...samples.get(slot) as Sample, entries: null});
    const segment = this.record(routine, index, samples, true);
    if (segment !== null && lengths.length > 0) this.forAnyLengths.add(segment);
    return segment;
  }

  /** To follow `serves`. */
  private isLoose(segment: Segment): boolean {
    return segment.matcher.hasOnes || this.forAnyLengths.has(segment);
  }

  /** A loose recording is right, but slower. It serves until a close one has its shaders. */
  private find(start: Start, slots: Slots, routine: Routine, index: number): Segment|null {
    const {segments} = start;
    let [fitting, loose]: (Segment|undefined)[] = [];
    for (const segment of segments) {
      if (!segment.serves(slots)) continue;
      const isReady = this.patience !== 'none' || segment.recording.plans.isFirstReady;
      if (!this.isLoose(segment) && isReady) return this.used(segments, segment);
      if (!this.isLoose(segment)) fitting ??= segment;
      else if (isReady && this.patience === 'none') loose ??= segment;
    }
    if (loose !== undefined && fitting === undefined) {
      const samples = this.samplesIn(slots, start);
      this.chores.add(start, 'next', () => {
        try {
          void this.record(routine, index, samples)?.recording.plans.isFirstReady;
        } catch {
          // Nobody could catch it here. The call's own results report bad data, and the loose recording goes on serving.
        }
      });
    }
    const found = loose ?? fitting;
    return found === undefined ? null : this.used(segments, found);
  }

  private used(segments: Segment[], segment: Segment): Segment {
    if (segments[0] !== segment) segments.unshift(...segments.splice(segments.indexOf(segment), 1));
    return segment;
  }

  /** A step that reads a sequence from before the segment ends it. */
  private samplesIn({values}: Slots, {inputs}: Start): Map<number, Sample> {
    return new Map(inputs.flatMap(slot => values[slot] instanceof OnnxValue ? [[slot, sampleOf(values[slot])] as const] : []));
  }

  /** A guess that ties a recording to its sizes says nothing of real calls, and is dropped. */
  private record(routine: Routine, index: number, samples: ReadonlyMap<number, Sample>, isGuess = false): Segment|null {
    const {history, segments} = this.startAt(routine, index);
    const {eagerSteps, plainInputs, expectations, pins} = this;
    const segment = this.chores.timing(() => recordSegment({
      backend: this.backend as WebGPUCustomBackend, constants: (this.graph as LoweredGraph).constants, eagerSteps, plainInputs,
      patternsFor: (scope, given) => history.patternsFor(scope, given, slot => expectations.get(slot) ?? UNKNOWN),
      notePins(step, values) {
        const seen = pins.get(step) ?? new Set();
        check(!isGuess || seen.has(values.join()), () => 'a guessed size is needed as a plain number');
        pins.set(step, seen.add(values.join()));
        if (seen.size >= MOST_PINS) eagerSteps.add(step);
      },
      noteResult(slot, {dims, entries}) {
        const names = dims.map(size => typeof size === 'number' ? null : '');
        expectations.set(slot, {names, elements: entries?.map(isSymbolic) ?? 'all'});
      },
    }, routine, index, samples));
    if (segment === null) eagerSteps.add(routine.steps[index]);
    if (segment !== null && segments.unshift(segment) > MOST_RECORDINGS) {
      const {recording} = segments.pop() as Segment;
      this.chores.remove(recording.plans);
      recording.dispose();
    }
    return segment;
  }

  /** A call that waits for shaders leaves the host time. */
  private get isAwaitingGpu(): boolean {
    const runtime = this.backend?.graph.runtime;
    return runtime !== undefined && runtime.lifetime.isAwaited && runtime.compiles !== 'awaited';
  }

  private doChore(chore: () => void): void {
    const {backend} = this;
    if (backend === null || !isActive(backend) || backendForReplay() === null) return;
    if (reasonToRunOps(backend) === null && !this.moveTo(backend)) chore();
  }
}

/** Decides, call by call, whether a model runs its own code or a recording of it. A call that cannot be replayed just runs. */
import {engine, type Tensor, type Variable} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../backend/backend';
import {Caller} from '../../runtime/execute/caller';
import type {Runtime} from '../../runtime/runtime';
import {isTensor, leavesOf} from '../containers';
import {record, recordInOneRun} from '../record';
import {isTensorSlots, type Recording} from '../recording';
import {backendForReplay, callOf, type KeyedCall, reasonToRunOps, Recordings, settingsOf} from '../recordings';
import {Refusal, refuse} from '../trace';
import {Demand, MOST_KINDS, type CallStats} from './demand';

/** What a model is made of, as of now. */
export interface Inspection {
  /** Names JavaScript of the application's in it, which may depend on anything. */
  readonly customCode: string|null;
  /** Variables that it reads, wherever their data is. */
  readonly variables: readonly Variable[];
  isUnchanged(): boolean;
}

/** A method of one model. */
export interface Job {
  /** Jobs of one name share recordings. */
  readonly name: string;
  run(...args: unknown[]): unknown;
  /** Does the same as `run`, where a trace cannot follow that: synchronously, and keeping nothing. */
  readonly runToRecord?: (...args: unknown[]) => unknown;
  readonly usesOptimizer?: boolean;
  /** For the steps of a long loop, which draws no frames, and may never leave a compile the turn that it needs to end. */
  readonly waitsForShaders?: boolean;
  /** A part of a graph. Its results are not the caller's, so a few that a run leaves on the host do not keep the rest from replaying. */
  readonly isSegment?: boolean;
  /** Called before each recording. It may refuse. */
  inspect(): Inspection;
}

interface Status {
  readonly isUnchanged: () => boolean;
  isCompiled: boolean;
  replays: number;
}

let calls = 0;

function canBind(input: Tensor): boolean {
  return input.dtype !== 'string' && !input.isDisposed && engine().state.tensorInfo.has(input.dataId);
}

function reasonFor(error: unknown): string {
  if (error instanceof Refusal) return error.reason;
  const {cause, message} = error as Error;
  return cause === undefined ? `recording it failed: ${message}` : reasonFor(cause);
}

/** Results that a replay leaves on the host if they were there, because it does not compute them. */
function countOfPassedResults({trace}: Recording): number {
  return leavesOf(trace.result, isTensorSlots).filter(({real}) => !trace.plan.outputs.includes(real)).length;
}

function onSuccess(result: unknown, callback: (outputs: unknown) => void): unknown {
  if (result instanceof Promise) return result.then(outputs => onSuccess(outputs, callback));
  callback(result);
  return result;
}

export class Replayer {
  /** Why the last call was not a replay. */
  reason: string|null = 'it has not been called yet';
  /** Rises with the time of that call. */
  lastCall = 0;
  private readonly recordings = new Recordings(MOST_KINDS);
  private readonly statuses = new WeakMap<Recording, Status>();
  private demand = new Demand();
  /** What was learnt on a lost device, or on another backend, does not hold on this one. */
  private runtime: Runtime|null = null;
  private readonly caller = new Caller();

  constructor(readonly replaysCustomCode: boolean) {}

  call(job: Job, args: unknown[]): unknown {
    this.lastCall = ++calls;
    const backend = backendForReplay();
    this.reason = backend === null ? 'another backend is active, or a gradient tape or capture needs its ops' : reasonToRunOps(backend);
    if (backend === null || this.reason !== null) return job.run(...args);
    if (backend.graph.runtime !== this.runtime) this.clear();
    this.runtime = backend.graph.runtime;
    const {key, inputs, run} = callOf(job.runToRecord ?? job.run, args);
    if (!inputs.every(canBind)) {
      this.reason = 'an input holds strings, is disposed, or belongs to another TF.js';
      return job.run(...args);
    }
    const call: KeyedCall = {key: job.name + key, inputs, run, keepsIdentity: true};
    const recording = this.find(call.key, backend) ?? this.recordIfWanted(backend, job, call);
    if (recording === null) return onSuccess(job.run(...args), result => this.learnFrom(result, backend, job, call));
    return this.isReady(recording, job, call.key) ? recording.replay(inputs) : job.run(...args);
  }

  /** Frees the recordings. Later calls start afresh. */
  clear(): void {
    this.recordings.clear();
    this.demand = new Demand();
  }

  private find(key: string, backend: WebGPUCustomBackend): Recording|null {
    const recording = this.recordings.find(key, backend);
    if (recording === null || (this.statusOf(recording).isUnchanged() && !recording.assumptions.lostATensor)) return recording;
    // The others hold the same old weights.
    this.recordings.clear();
    return null;
  }

  private statusOf(recording: Recording): Status {
    return this.statuses.get(recording) as Status;
  }

  private recordIfWanted(backend: WebGPUCustomBackend, job: Job, call: KeyedCall): Recording|null {
    const known = this.demand.find(call.key);
    this.reason = known?.refusal ?? 'inputs of these shapes have not come often enough yet';
    return known !== undefined && this.demand.justifiesRecording(known) ? this.record(backend, job, call, known) : null;
  }

  /** Only a run that succeeded counts, so a recording is never the first to meet bad input. */
  private learnFrom(result: unknown, backend: WebGPUCustomBackend, job: Job, call: KeyedCall): void {
    const stats = this.demand.count(call.key);
    if (stats.refusal !== null) return;
    const results = leavesOf(result, isTensor);
    const onHost = results.filter(({dataId}) => backend.handles.find(dataId)?.value.host != null).length;
    stats.hostResults = job.isSegment && onHost < results.length ? 0 : onHost;
    const {runtime} = backend.graph;
    if (runtime.warmUps > 0 && backendForReplay() === backend && call.inputs.every(canBind) && this.find(call.key, backend) === null) {
      const recording = this.record(backend, job, call, stats);
      if (recording !== null) runtime.pipelinesFor(recording.trace.plan);
    }
  }

  private record(backend: WebGPUCustomBackend, job: Job, call: KeyedCall, stats: CallStats): Recording|null {
    this.demand.spend(stats);
    try {
      const {customCode, variables, isUnchanged} = job.inspect();
      if (customCode !== null && !this.replaysCustomCode) refuse(`it has ${customCode}, and the option replayCustomCode is not set`);
      // This moves them here. A trace would take a variable on another backend for a constant.
      for (const variable of variables) backend.operandOf(variable);
      const recording = customCode === null && !job.usesOptimizer ? recordInOneRun(backend, call) : record(backend, call);
      if (countOfPassedResults(recording) < stats.hostResults) {
        recording.dispose();
        refuse('it computes a result on the host, where reading it costs nothing');
      }
      if (job.waitsForShaders) recording.dropInterimPlan();
      const settings = settingsOf(backend);
      const hasSameSettings = (): boolean => settingsOf(backend).every((setting, i) => setting === settings[i]);
      this.statuses.set(recording, {isUnchanged: () => hasSameSettings() && isUnchanged(), isCompiled: false, replays: 0});
      return this.recordings.add(call.key, recording);
    } catch (error) {
      this.reason = stats.refusal = reasonFor(error);
      return null;
    }
  }

  private isReady(recording: Recording, job: Job, key: string): boolean {
    const status = this.statusOf(recording);
    if (!status.isCompiled) {
      const {runtime} = recording.backend.graph;
      const plan = recording.currentPlan();
      if (!runtime.canRun(plan)) {
        this.recordings.remove(recording);
        this.reason = this.demand.count(key).refusal = 'a shader of its recording does not compile';
        return false;
      }
      status.isCompiled = runtime.isCompiled(plan);
      if (!status.isCompiled && runtime.warmUps === 0 && !job.waitsForShaders && this.caller.yields()) {
        this.reason = 'the shaders of its recording are still compiling';
        return false;
      }
    }
    this.demand.repay(++status.replays);
    this.reason = null;
    return true;
  }
}

/** Watches a session's runs for `listDispatches`, the profiles and the summary. It does nothing until one of those is on. */
import type {InferenceSession, InferenceSessionHandler} from 'onnxruntime-common';
import {dispatchOf, type Inspected, type Listing, shared} from '../../capture/sessions';
import {someOf} from '../../onnx/errors';
import type {DispatchTiming} from '../../runtime/execute/timing';
import {env} from '../env';
import {isStreamingDispatches, type Span, streamDispatches, Trace} from './profile';
import {Summary} from './summary';
import {type OwnWork, timeRun} from './timed_run';

export interface Creation {
  /** A session keeps it if it moves to the fallback. */
  readonly number: number;
  readonly source: string|Uint8Array;
  readonly options: InferenceSession.SessionOptions;
  /** When it began, by `performance.now()`. */
  readonly start: number;
}

type Ports = Pick<InferenceSessionHandler, 'inputNames'|'outputNames'>;

/** An address may have a token in it, so only its file is named. */
function describe({number, source}: Creation, {inputNames, outputNames}: Ports): string {
  const file = typeof source !== 'string' ? `${Number((source.length / 1e6).toPrecision(3))} MB` :
      /^(data|blob):/.test(source) ? 'from memory' : source.replace(/[?#].*/, '').split(/[/\\]/).at(-1);
  return `session ${number} (${file}; ${someOf(inputNames)} -> ${someOf(outputNames)})`;
}

export class Inspector implements Inspected {
  readonly fallbackReason: string|null;
  private readonly own: OwnWork|null;
  private readonly summary: Summary;
  private trace: Trace|null = null;

  /** `runsOn` is this engine, or the reason for the fallback, which keeps its own profile. */
  constructor(ports: Ports, runsOn: OwnWork|string, creation: Creation) {
    const {options, start} = creation;
    [this.own, this.fallbackReason] = typeof runsOn === 'string' ? [null, runsOn] : [runsOn, null];
    const load = {start, ms: performance.now() - start};
    this.summary = new Summary(describe(creation, ports), load.ms, this.fallbackReason);
    if (options.enableProfiling && this.own !== null) (this.trace = new Trace(start)).addLoad(load);
  }

  get whyEager(): string|null {
    return this.own === null ? this.fallbackReason : this.own.model.segments.whyEager;
  }

  /** The session runs here from now on. */
  begin(): void {
    this.summary.isCurrent = true;
    if (env.logSummary) this.summary.log();
  }

  /** The session has moved to `next`. */
  handOver(next: Inspector): void {
    this.summary.isCurrent = false;
    next.begin();
  }

  /** It calls `run` at once. A profile has the run when this resolves. */
  around<Results>(run: () => Promise<Results>): Promise<Results> {
    return shared.listing !== null || this.trace !== null || env.logSummary || isStreamingDispatches() ? this.watch(run) : run();
  }

  startProfiling(): void {
    this.trace ??= new Trace(performance.now());
  }

  endProfiling(): void {
    this.trace?.log();
    this.trace = null;
  }

  release(): void {
    this.endProfiling();
    this.summary.logNews();
  }

  private async watch<Results>(run: () => Promise<Results>): Promise<Results> {
    const {own, trace} = this;
    const [listing, summary, streams] = [this.listing(), env.logSummary ? this.summary : null, isStreamingDispatches()];
    const sample = summary?.beginCall() ?? null;
    const span = {start: NaN, ms: NaN};
    let running!: Promise<Results>;
    const start = (): Promise<Results> => running = this.measured(run, span, summary);
    if (own === null || (listing === null && trace === null && sample === null && !streams)) {
      if (listing !== null) listing.fallbackReason ??= this.fallbackReason;
      return start();
    }
    const timing = timeRun(own, start);
    if (listing !== null) listing.runs.push(timing.then(timings => timings.map(dispatchOf)));
    // The listing tells of a failure when it ends.
    listing?.runs.at(-1)?.catch(() => undefined);
    const report = (timings: DispatchTiming[]): void => {
      if (sample !== null) summary?.noteSample(sample, timings);
      trace?.addRun(span, this.whyEager, timings);
      if (streams) streamDispatches(timings);
    };
    // The caller must get its results, which it alone can dispose.
    await timing.then(report).catch(error => console.warn('tfjs-backend-webgpu-custom: a run could not be profiled.', error));
    return running;
  }

  private listing(): Listing|null {
    const {listing} = shared;
    return listing?.only === null || listing?.only === this ? listing : null;
  }

  private async measured<Results>(run: () => Promise<Results>, span: Span, summary: Summary|null): Promise<Results> {
    span.start = performance.now();
    const running = run();
    const blockingMs = performance.now() - span.start;
    let hasSucceeded = false;
    try {
      const results = await running;
      hasSucceeded = true;
      return results;
    } finally {
      span.ms = performance.now() - span.start;
      summary?.endCall(hasSucceeded ? {ms: span.ms, blockingMs, whyEager: this.whyEager} : null);
    }
  }
}

/** The two profiles of onnxruntime-web: a session's trace, and the stream of `env.webgpu.profiling`. */
import type {Env} from 'onnxruntime-common';
import type {DispatchTiming} from '../../runtime/execute/timing';
import {env} from '../env';
import {describeDispatch} from './timed_run';

/** A profile that nobody ends must not fill the heap. */
const MOST_EVENTS = 200_000;
const [HOST_THREAD, GPU_THREAD] = [0, 1];

/** Times are those of `performance.now()`. */
export interface Span {
  start: number;
  ms: number;
}

/** In the Trace Event Format, with the names that onnxruntime gives its events. */
export class Trace {
  private readonly events: object[] = [];
  private leftOut = 0;

  constructor(private readonly start: number) {}

  addLoad(span: Span): void {
    this.add('Session', 'session_initialization', HOST_THREAD, span, {});
  }

  /** The GPU has a clock of its own, so a run's first dispatch is shown at the run's start. */
  addRun(span: Span, whyEager: string|null, timings: readonly DispatchTiming[]): void {
    if (this.events.length >= MOST_EVENTS) return void this.leftOut++;
    this.add('Session', 'model_run', HOST_THREAD, span, {why_eager: whyEager});
    for (const timing of timings) {
      const {nodes, startNs, ms} = timing;
      const {name, opType} = describeDispatch(timing);
      const start = span.start + (startNs === null ? 0 : Number(startNs - (timings[0].startNs as bigint)) / 1e6);
      this.add('Node', `${name}_kernel_time`, GPU_THREAD, {start, ms}, {op_name: opType, provider: 'webgpu-custom', nodes});
    }
  }

  log(): void {
    if (this.leftOut > 0) console.warn(`tfjs-backend-webgpu-custom: the profile was full, and lacks the last ${this.leftOut} runs.`);
    console.log(`[\n${this.events.map(event => JSON.stringify(event)).join(',\n')}\n]`);
  }

  /** Without timestamps, a dispatch is an instant. */
  private add(cat: string, name: string, tid: number, {start, ms}: Span, args: object): void {
    const length = Number.isNaN(ms) ? {ph: 'i'} : {ph: 'X', dur: Math.round(ms * 1e6) / 1e3};
    this.events.push({cat, name, pid: 0, tid, ts: Math.round((start - this.start) * 1e6) / 1e3, ...length, args});
  }
}

export function isStreamingDispatches(): boolean {
  return (env.webgpu.profiling?.mode ?? env.webgpu.profilingMode) === 'default';
}

let firstNs: bigint|null = null;
let lastKernelId = 0;

function dataOf(timing: DispatchTiming): Env.WebGpuProfilingData {
  const {name, opType} = describeDispatch(timing);
  const startTime = timing.startNs === null ? NaN : Number(timing.startNs - (firstNs ??= timing.startNs));
  return {
    // A fused dispatch has buffers, but no tensors.
    version: 1, inputsMetadata: [], outputsMetadata: [], kernelId: ++lastKernelId, kernelType: opType, kernelName: name,
    programName: timing.step.label, startTime, endTime: startTime + Math.round(timing.ms * 1e6),
  };
}

export function streamDispatches(timings: readonly DispatchTiming[]): void {
  const ondata = env.webgpu.profiling?.ondata;
  for (const data of timings.map(dataOf)) {
    const {kernelName, kernelType, startTime, endTime} = data;
    const time = Number.isNaN(startTime) ? 'the device has no timestamps' : `${endTime - startTime} ns`;
    if (ondata == null) console.log(`[profiling] ${kernelName} (${kernelType}): ${time}`);
    else ondata(data);
  }
}

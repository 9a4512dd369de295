/** What `env.logSummary` logs of a session. A library hides its sessions and may never release them, so it logs when calls pause. */
import {someOf} from '../../onnx/errors';
import type {DispatchTiming} from '../../runtime/execute/timing';
import {describeDispatch} from './timed_run';

const PAUSE_MS = 1000;
const MOST_MS_BETWEEN_LOGS = 10_000;
/** Timing a call's dispatches slows it, so only the calls 1, 2, 4 and so on are timed, and then one in this many. */
const MOST_CALLS_BETWEEN_SAMPLES = 256;
const MOST_KEPT_CALLS = 1000;
const MOST_NAMED = 3;

export interface CallReport {
  readonly ms: number;
  /** The part of it before `run` gave its promise. */
  readonly blockingMs: number;
  readonly whyEager: string|null;
}

interface Sample {
  readonly calls: string;
  readonly timings: readonly DispatchTiming[];
}

const count = (number: number, one: string, many = `${one}s`): string => `${number} ${number === 1 ? one : many}`;
const time = (ms: number): string => `${ms < 100 ? Number(ms.toPrecision(2)) : Math.round(ms)} ms`;
const median = (numbers: number[]): number => numbers.sort((a, b) => a - b)[numbers.length >> 1];

function add<Key>(totals: Map<Key, number>, key: Key, amount: number): void {
  totals.set(key, (totals.get(key) ?? 0) + amount);
}

function largestOf<Key>(totals: ReadonlyMap<Key, number>): [Key, number][] {
  return [...totals].sort((a, b) => b[1] - a[1]).slice(0, MOST_NAMED);
}

function linesOf({calls, timings}: Sample): string[] {
  const start = `${calls}: ${count(timings.length, 'dispatch', 'dispatches')}`;
  const total = timings.reduce((sum, {ms}) => sum + ms, 0);
  if (Number.isNaN(total)) return [`${start}. The device has no timestamps.`];
  if (total === 0) return [`${start}.`];
  const byOperators = new Map<string, number>();
  for (const timing of timings) add(byOperators, describeDispatch(timing).opType, timing.ms);
  const shares = largestOf(byOperators).map(([operators, ms]) => `${Math.round(100 * ms / total)}% in ${operators}`);
  const {nodes, step, ms} = timings.reduce((longest, timing) => timing.ms > longest.ms ? timing : longest);
  return [
    `${start}, ${time(total)} on the GPU: ${shares.join(', ')}.`,
    `The longest, ${time(ms)}: ${someOf(nodes.map(({name, opType}) => `'${name}' (${opType})`)) || step.label}.`,
  ];
}

export class Summary {
  /** It names an engine, so it is silent before the session runs on that one, and after. */
  isCurrent = false;
  /** Those that have begun. */
  private calls = 0;
  private failures = 0;
  private replays = 0;
  private first: CallReport|null = null;
  private readonly latest: CallReport[] = [];
  private readonly reasons = new Map<string, number>();
  private sample: Sample|null = null;
  private pause: ReturnType<typeof setTimeout>|undefined;
  /** When the first call that no summary has yet ended. */
  private unloggedSince: number|null = null;

  constructor(private readonly name: string, private readonly loadMs: number, private readonly fallbackReason: string|null) {}

  /** Returns the call's number if its dispatches should be timed. */
  beginCall(): number|null {
    clearTimeout(this.pause);
    const number = ++this.calls;
    return (number & (number - 1)) === 0 || number % MOST_CALLS_BETWEEN_SAMPLES === 0 ? number : null;
  }

  /** Calls that began meanwhile are in the timings too. */
  noteSample(number: number, timings: readonly DispatchTiming[]): void {
    if (number < this.calls && this.sample !== null) return;
    this.sample = {calls: number === this.calls ? `Call ${number}` : `Calls ${number} to ${this.calls}`, timings};
  }

  /** Null for a call that failed. */
  endCall(call: CallReport|null): void {
    if (call === null) this.failures++;
    else this.note(call);
    clearTimeout(this.pause);
    if (performance.now() - (this.unloggedSince ??= performance.now()) >= MOST_MS_BETWEEN_LOGS) return this.logNews();
    // It keeps Node alive, or a short script would log nothing.
    this.pause = setTimeout(() => this.logNews(), PAUSE_MS);
  }

  logNews(): void {
    clearTimeout(this.pause);
    if (this.unloggedSince !== null) this.log();
    this.unloggedSince = null;
  }

  log(): void {
    if (!this.isCurrent) return;
    const {name, loadMs, fallbackReason: reason} = this;
    const heading = `${name} loaded in ${time(loadMs)}, and runs on ${reason === null ? 'this engine.' : `the fallback: ${reason}`}`;
    console.log([`tfjs-backend-webgpu-custom: ${heading}`, ...this.calls > 0 ? this.lines() : []].join('\n  '));
  }

  private note(call: CallReport): void {
    if (this.first === null) this.first = call;
    else if (this.latest.push(call) > MOST_KEPT_CALLS) this.latest.shift();
    if (call.whyEager === null) this.replays++;
    else if (this.fallbackReason === null) add(this.reasons, call.whyEager, 1);
  }

  private lines(): string[] {
    const {first, latest, sample, failures} = this;
    const times = first === null ? [] : [`The first took ${time(first.ms)}.`];
    if (latest.length > 0) {
      const [whole, blocking] = (['ms', 'blockingMs'] as const).map(field => time(median(latest.map(call => call[field]))));
      times.push(`Later ones take ${whole} at the median, and block the thread for the first ${blocking}.`);
    }
    const replays = this.fallbackReason === null ? `, ${this.replays} replayed` : '';
    return [
      [`${count(this.calls, 'call')}${replays}${failures > 0 ? `, ${failures} failed` : ''}.`, ...times].join(' '),
      ...largestOf(this.reasons).map(([reason, calls]) => `${calls} not replayed: ${reason}.`),
      ...sample === null ? [] : linesOf(sample),
    ];
  }
}

/**
 * Tunes the ops that take most of the GPU's time, between the application's calls. Those calls earn the time that it spends, and each
 * lets it take one step. So it rests when they do, and it ends when every such op has been tried.
 */
import {unlessTooLarge} from '../compiler/bind';
import {flag} from '../flags';
import type {Plan, TunedOp} from '../runtime/plan';
import type {Runtime} from '../runtime/runtime';
import {nameOf} from '../tuning/choices';
import {timeTrial} from './trial';

/** Of the time that the application's own work has taken. It leaves room for errors in that estimate, below 5%. */
const BUDGET = 0.04;
/** Chromium parses a shader on the thread that also runs the application's commands. */
const MS_PER_COMPILE = 5;
/** An op is tuned once it has run this often, and has this share of all the work so far. */
const LEAST_RUNS = 96;
const LEAST_SHARE = 0.02;
const MOST_OPS_TUNED = 64;
const MOST_OPS_COUNTED = 256;
const MOST_CANDIDATES = 7;
/** Browsers round timestamps to 0.1 ms. A longer trial would delay the next call. */
const TRIAL_MS = 1.5;
/** In multiply-adds: a few milliseconds on a slow GPU. */
const FIRST_TRIAL_WORK = 2 ** 28;
const MOST_REPEATS = 32;
/** A candidate must win twice by this much, since a smaller gain may be noise. */
const WORTHWHILE = 0.93;
/** In multiply-adds a millisecond, which is 8 TFLOP/s. */
const RATE_OF_LARGE_GPU = 4e9;

interface Tally {
  readonly op: TunedOp;
  runs: number;
  work: number;
}

const workOf = ({steps}: Plan): number => steps.reduce((sum, {work}) => sum + work, 0);

export class Tuner {
  private readonly tallies = new Map<string, Tally>();
  private opsTuned = 0;
  private work = 0;
  /** The most multiply-adds in a millisecond that a variant in use has shown. No work takes less time than this rate gives. */
  private rate = 0;
  /** The time that calls have taken at least, up to this much of their work. */
  private earned = {ms: 0, work: 0};
  private spentMs = 0;
  private isTuning = false;
  /** Takes the next step, if it can be taken. */
  private resume: (() => void)|null = null;
  private isResuming = false;

  constructor(private readonly runtime: Runtime) {}

  /** Whether trials have shown a GPU far faster than an integrated one, whatever its family. */
  get hasFoundLargeGpu(): boolean {
    return this.rate >= RATE_OF_LARGE_GPU;
  }

  noteRun(plan: Plan): void {
    const {runtime, tallies} = this;
    if (plan.tunedOps.length === 0 || !runtime.hasTimestamps || !flag('WEBGPU_CUSTOM_TUNING')) return;
    if (this.opsTuned === MOST_OPS_TUNED) return;
    const work = workOf(plan);
    this.work += work;
    for (const op of plan.tunedOps) {
      if (runtime.choices.winners.has(op.key)) continue;
      if (!tallies.has(op.key) && tallies.size === MOST_OPS_COUNTED) tallies.clear();
      const tally = tallies.get(op.key) ?? {op, runs: 0, work: 0};
      tally.runs += op.count;
      tally.work += Math.min(op.count * op.work, work);
      tallies.set(op.key, tally);
    }
    const next = this.isTuning ? undefined : this.heaviest();
    if (next !== undefined) void this.tuneOnce(next);
    if (this.resume === null || this.isResuming) return;
    this.isResuming = true;
    // By then the call has asked for its results, so a trial goes behind them.
    const timer = setTimeout(() => {
      this.isResuming = false;
      this.resume?.();
    });
    (timer as {unref?: () => void}).unref?.();
  }

  private heaviest(): TunedOp|undefined {
    const due = [...this.tallies.values()].filter(({runs, work}) => runs >= LEAST_RUNS && work >= LEAST_SHARE * this.work);
    return due.sort((a, b) => b.work - a.work)[0]?.op;
  }

  private async tuneOnce(op: TunedOp): Promise<void> {
    const {choices} = this.runtime;
    this.isTuning = true;
    const winner = choices.winners.has(op.tunable.key()) ? null : await this.fasterVariantOf(op);
    choices.settle(op.key, winner === null ? null : nameOf(winner));
    this.tallies.delete(op.key);
    this.opsTuned++;
    this.isTuning = false;
  }

  /** Null if the default is as fast as any. */
  private async fasterVariantOf(op: TunedOp): Promise<unknown> {
    await this.turn();
    const configs = op.tunable.candidates().slice(0, MOST_CANDIDATES);
    const usual = await this.startCompiling(op, configs[0]);
    const amount = usual !== null && await this.isUsable(usual) ? await this.amountFor(usual) : null;
    if (usual === null || amount === null) return null;
    const challengers = new Map<unknown, Plan|null>();
    for (const config of configs.slice(1)) challengers.set(config, await this.startCompiling(op, config));
    let best = {config: null as unknown, plan: usual, ms: Infinity};
    for (const [config, plan] of challengers) {
      if (plan === null || !await this.isUsable(plan)) continue;
      const ms = await this.timeIfFaster(plan, best.plan, amount);
      if (ms !== null) best = {config, plan, ms};
    }
    this.rate = Math.max(this.rate, workOf(best.plan) / best.ms);
    return best.config;
  }

  /** Null for a variant that needs too large a buffer. */
  private async startCompiling(op: TunedOp, config: unknown): Promise<Plan|null> {
    await this.turn();
    const plan = unlessTooLarge(() => op.planWith(config));
    if (plan === null) return null;
    this.spentMs += MS_PER_COMPILE * this.runtime.countUncompiled(plan);
    this.runtime.isCompiled(plan);
    return plan;
  }

  private async isUsable(plan: Plan): Promise<boolean> {
    if (!this.runtime.isCompiled(plan)) await this.turn(() => this.runtime.isCompiled(plan));
    return this.runtime.canRun(plan);
  }

  /** How many runs make a trial. Null where the op is so brief that starting its dispatch is most of it. */
  private async amountFor(plan: Plan): Promise<number|null> {
    for (let amount = Math.min(FIRST_TRIAL_WORK / workOf(plan), 1); ;) {
      const [ms] = await this.time([plan], amount);
      if (Number.isNaN(ms)) return null;
      const isEnough = ms * amount >= TRIAL_MS / 2;
      if (isEnough || amount === MOST_REPEATS) {
        this.rate = Math.max(this.rate, workOf(plan) / Math.max(ms, TRIAL_MS / 2 / MOST_REPEATS));
        return isEnough ? Math.min(TRIAL_MS / ms, MOST_REPEATS) : null;
      }
      amount = Math.min(amount * 8, TRIAL_MS / ms, MOST_REPEATS);
    }
  }

  /** The two run side by side, in both orders, because a GPU's clocks change from moment to moment. */
  private async timeIfFaster(challenger: Plan, best: Plan, amount: number): Promise<number|null> {
    const [bestFirst, challengerSecond] = await this.time([best, challenger], amount);
    if (!(challengerSecond < bestFirst * WORTHWHILE)) return null;
    const [challengerFirst, bestSecond] = await this.time([challenger, best], amount);
    return challengerFirst < bestSecond * WORTHWHILE ? Math.max(challengerFirst, challengerSecond) : null;
  }

  /** NaN for a plan that could not be timed, for lack of memory or because the device is gone. */
  private async time(plans: readonly Plan[], amount: number): Promise<number[]> {
    await this.turn();
    const trials = await Promise.allSettled(plans.map(plan => timeTrial(this.runtime, plan, amount)));
    return trials.map(trial => {
      if (trial.status === 'rejected') return NaN;
      this.spentMs += trial.value.spentMs;
      return trial.value.ms;
    });
  }

  /** Until the first trial, nothing tells how long the work has taken. */
  private hasTimeToSpend(): boolean {
    const {rate, work, earned} = this;
    if (rate === 0) return true;
    this.earned = {ms: earned.ms + (work - earned.work) / rate, work};
    return this.spentMs <= BUDGET * this.earned.ms;
  }

  /** Resolves after a call, once there is time to spend and nobody waits for the runtime or watches it. */
  private turn(isReady = (): boolean => true): Promise<void> {
    return new Promise(resolve => this.resume = () => {
      if (!this.hasTimeToSpend() || !this.runtime.isFree || !isReady()) return;
      this.resume = null;
      resolve();
    });
  }
}

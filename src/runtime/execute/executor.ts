/** Encodes a plan's dispatches. Work that has run before goes out unchecked; anything new is checked. */
import {IS_CHROMIUM} from '../device/browsers';
import type {Commands} from '../device/commands';
import {Check, type CheckBoard, mergeChecks, NO_CHECKS} from '../errors/checks';
import type {FaultPlace} from '../errors/fault_log';
import type {DeviceBuffer} from '../memory/device_buffer';
import type {Plan, PlanStep} from '../plan';
import type {Backlog} from './backlog';
import {BindGroupCache, type Binding} from './bind_group_cache';
import type {Pipeline} from './pipeline_cache';
import type {PassTimer} from './timing';
import {UniformArena} from './uniform_arena';

/** A plan with everything bound. */
export interface Job {
  readonly plan: Plan;
  /** One for each step. */
  readonly pipelines: readonly Pipeline[];
  /** By slot. */
  readonly buffers: readonly DeviceBuffer[];
  /** One for each of the plan's scalar patches. */
  readonly scalars: readonly number[];
  readonly stopwatch: PassTimer|null;
}

interface Dispatch {
  readonly step: PlanStep;
  readonly pipeline: Pipeline;
  readonly binding: Binding;
  readonly uniformOffset: number;
  readonly faultOffset: number;
  /** Where only some of the step's rounds go into this submit. */
  readonly rounds?: number;
}

const MOST_KERNELS_NAMED = 12;
/** Chromium's GPU process starts on a run only at its submit, and the GPU after that, so a long one goes in parts. */
const MOST_PARTS = IS_CHROMIUM ? 4 : 1;
const LEAST_DISPATCHES_PER_PART = 12;

export class Executor {
  dispatches = 0;
  readonly bindGroups: BindGroupCache;
  private readonly arena: UniformArena;
  private readonly dynamicOffset = [0];

  constructor(
      device: GPUDevice, private readonly commands: Commands, private readonly board: CheckBoard, private readonly backlog: Backlog) {
    this.arena = new UniformArena(device, () => commands.submit(), () => this.bindGroups.clear());
    this.bindGroups = new BindGroupCache(device, this.arena);
  }

  /** A plan that has assertions needs `faults`. */
  execute({plan, pipelines, buffers, scalars, stopwatch}: Job, faults: FaultPlace|null): void {
    const base = this.arena.place(plan, scalars);
    let faultEnd = faults?.offset ?? 0;
    const dispatches = plan.steps.map((step, i): Dispatch => {
      const {layout} = pipelines[i];
      const binding = this.bindGroups.find(layout, step, buffers, layout.faultBytes > 0 ? (faults as FaultPlace).page : null);
      faultEnd += layout.faultBytes;
      return {step, pipeline: pipelines[i], binding, uniformOffset: base + step.uniformOffset, faultOffset: faultEnd - layout.faultBytes};
    });
    // A dispatch that may fail goes alone, so that it spoils nothing else. So does each slice of a long one.
    let start = 0;
    let isProven = stopwatch === null;
    for (let i = 0; i < dispatches.length; i++) {
      const {step, pipeline, binding} = dispatches[i];
      const mayShare = pipeline.isProven && step.slices === 1 && step.rounds?.count === step.rounds?.perSubmit;
      if (mayShare && binding.isProven) continue;
      if (mayShare && binding.buffers.every(buffer => buffer.isSound)) {
        isProven = false;
        continue;
      }
      this.submitRun(dispatches.slice(start, i), isProven, stopwatch);
      this.submitAlone(dispatches[i], stopwatch);
      start = i + 1;
      isProven = stopwatch === null;
    }
    this.submitRun(start === 0 ? dispatches : dispatches.slice(start), isProven, stopwatch);
    this.backlog.addDispatches(dispatches.length);
  }

  dispose(): void {
    this.arena.buffer.destroy();
    this.bindGroups.dispose();
  }

  /** Slices differ only in their uniforms, so the check of the last, which the outputs keep, speaks for all. */
  private submitAlone(dispatch: Dispatch, stopwatch: PassTimer|null): void {
    const {step, pipeline, binding, uniformOffset} = dispatch;
    const isProven = stopwatch === null && pipeline.isProven && binding.isProven;
    const {count = 1, perSubmit = 1} = step.rounds ?? {};
    for (let slice = 0; slice < step.slices; slice++) {
      const sliced = {...dispatch, uniformOffset: uniformOffset + slice * step.uniformBytes};
      for (let left = count; left > 0; left -= perSubmit) {
        this.commands.submit();
        this.submitRun([{...sliced, rounds: Math.min(left, perSubmit)}], isProven, stopwatch);
      }
    }
    this.commands.submit();
  }

  private submitRun(run: readonly Dispatch[], isProven: boolean, stopwatch: PassTimer|null): void {
    if (run.length === 0) return;
    if (isProven) {
      const parts = Math.max(1, Math.min(MOST_PARTS, Math.floor(run.length / LEAST_DISPATCHES_PER_PART)));
      const length = Math.ceil(run.length / parts);
      for (let start = 0; start < run.length; start += length) {
        if (start > 0) this.commands.submit();
        this.encode(this.commands.encoder, run.slice(start, start + length), NO_CHECKS, stopwatch);
      }
      return;
    }
    this.commands.submit();
    const labels = [...new Set(run.map(({step}) => step.label))];
    const label = labels.slice(0, MOST_KERNELS_NAMED).join(', ') + (labels.length > MOST_KERNELS_NAMED ? ', ...' : '');
    const check = new Check(label, run[0].binding.buffers.map(({whole}) => whole).filter(whole => whole.allocating !== null));
    const explain = (): Promise<string|null> => run[0].pipeline.compilerMessage();
    this.board.submit(check, encoder => this.encode(encoder, run, [check], stopwatch), explain);
    this.commands.submits++;
  }

  private encode(encoder: GPUCommandEncoder, run: readonly Dispatch[], own: readonly Check[], stopwatch: PassTimer|null): void {
    let pass: GPUComputePassEncoder|null = null;
    let current: Pipeline|null = null;
    for (const dispatch of run) {
      const {step, pipeline, binding} = dispatch;
      if (!passOnChecks(step, binding.buffers, pipeline.error === null ? own : [Check.failure(step.label, pipeline.error)])) continue;
      if (own.length > 0) {
        // It may have been made of a buffer that proved to be invalid.
        if (binding.check?.state === 'failed' || binding.buffers.some(({whole}) => whole.failure !== null)) binding.gpuBindGroup = null;
        // The oldest check settles first; in a busy loop the newest never would.
        if (binding.check === null || binding.check.state === 'failed') binding.check = own[0];
        if (pipeline.firstUse === null || pipeline.firstUse.state === 'failed') pipeline.firstUse = own[0];
      }
      if (pass === null || stopwatch !== null) {
        pass?.end();
        pass = encoder.beginComputePass(stopwatch?.passFor(step));
        current = null;
      }
      if (pipeline !== current) pass.setPipeline(pipeline.compileNow());
      current = pipeline;
      this.dynamicOffset[0] = dispatch.uniformOffset;
      const offsets = binding.faultPage === null ? this.dynamicOffset : [dispatch.uniformOffset, dispatch.faultOffset];
      pass.setBindGroup(0, this.bindGroups.bindGroupOf(binding), offsets);
      const rounds = dispatch.rounds ?? step.rounds?.count ?? 1;
      for (let i = 0; i < rounds; i++) pass.dispatchWorkgroups(step.workgroups[0], step.workgroups[1], step.workgroups[2]);
      this.dispatches += rounds;
    }
    pass?.end();
  }
}

function withChecksOf(buffer: DeviceBuffer, checks: readonly Check[], label: string): readonly Check[] {
  if (buffer.whole.failure !== null) return [Check.failure(label, buffer.whole.failure)];
  if (buffer.checks.length === 0) return checks;
  if (buffer.checks.every(check => check.state === 'passed')) buffer.checks = NO_CHECKS;
  return mergeChecks(checks, buffer.checks);
}

/** `own` are the checks on the dispatch itself. Returns false if none of its outputs can be right. */
function passOnChecks(step: PlanStep, buffers: readonly DeviceBuffer[], own: readonly Check[]): boolean {
  const {label, readCount, sources} = step;
  let ofAll = own;
  const dependencies = step.isAtomic ? buffers.length : readCount;
  for (const [slot] of step.sharedBuffers) ofAll = withChecksOf(buffers[step.slots.indexOf(slot)], ofAll, label);
  for (let i = 0; i < dependencies; i++) ofAll = withChecksOf(buffers[i], ofAll, label);
  let isWorthRunning = false;
  for (let i = readCount; i < buffers.length; i++) {
    const output = buffers[i];
    output.checks = ofAll === own || sources === null ?
        ofAll : sources[i - readCount].reduce((checks, source) => withChecksOf(buffers[source], checks, label), own);
    isWorthRunning ||= output.whole.failure === null && (output.checks.length === 0 || !output.hasFailed);
  }
  return isWorthRunning;
}

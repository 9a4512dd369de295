/** Encodes a plan's dispatches. Work that has run before goes out unchecked; anything new is checked. */
import {BindGroupCache, type Binding} from './bind_group_cache';
import type {DeviceBuffer} from './buffer_pool';
import {Check, type CheckBoard, mergeChecks, NO_CHECKS} from './checks';
import type {Commands} from './commands';
import type {Pipeline} from './pipeline_cache';
import type {Plan, Step} from './plan';
import type {Stopwatch} from './timing';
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
  readonly stopwatch: Stopwatch|null;
}

interface Dispatch {
  readonly step: Step;
  readonly pipeline: Pipeline;
  readonly binding: Binding;
  readonly uniformOffset: number;
}

const MOST_KERNELS_NAMED = 12;

export class Executor {
  dispatches = 0;
  readonly bindGroups: BindGroupCache;
  private readonly arena: UniformArena;
  private readonly dynamicOffset = [0];

  /** `settleChecks` waits for the GPU, and so frees the board's flags. */
  constructor(
      device: GPUDevice, private readonly commands: Commands, private readonly board: CheckBoard,
      private readonly settleChecks: () => void) {
    this.arena = new UniformArena(device, () => commands.submit(), () => this.bindGroups.clear());
    this.bindGroups = new BindGroupCache(device, this.arena);
  }

  execute({plan, pipelines, buffers, scalars, stopwatch}: Job): void {
    const base = this.arena.place(plan, scalars);
    const dispatches = plan.steps.map((step, i): Dispatch => ({
      step,
      pipeline: pipelines[i],
      binding: this.bindGroups.find(pipelines[i].layout, step, buffers),
      uniformOffset: base + step.uniformOffset,
    }));
    // A dispatch that may fail goes alone, so that it spoils nothing else.
    let start = 0;
    for (let i = 0; i < dispatches.length; i++) {
      if (dispatches[i].pipeline.isProven) continue;
      this.submitRun(dispatches.slice(start, i), stopwatch);
      this.submitRun([dispatches[i]], stopwatch);
      start = i + 1;
    }
    this.submitRun(start === 0 ? dispatches : dispatches.slice(start), stopwatch);
  }

  dispose(): void {
    this.arena.buffer.destroy();
  }

  private submitRun(run: readonly Dispatch[], stopwatch: Stopwatch|null): void {
    if (run.length === 0) return;
    if (run.every(({pipeline, binding}) => pipeline.isProven && binding.isProven)) {
      this.encode(this.commands.encoder, run, NO_CHECKS, stopwatch);
      return;
    }
    this.commands.submit();
    if (this.board.isFull) this.settleChecks();
    const labels = [...new Set(run.map(({step}) => step.label))];
    const check = new Check(labels.slice(0, MOST_KERNELS_NAMED).join(', ') + (labels.length > MOST_KERNELS_NAMED ? ', ...' : ''));
    const explain = async(): Promise<string|null> =>
        run.flatMap(({binding}) => binding.buffers).find(buffer => buffer.allocationError !== null)?.allocationError ??
        run[0].pipeline.compilerMessage();
    this.board.submit(check, encoder => this.encode(encoder, run, [check], stopwatch), explain);
    this.commands.submits++;
  }

  private encode(encoder: GPUCommandEncoder, run: readonly Dispatch[], own: readonly Check[], stopwatch: Stopwatch|null): void {
    let pass: GPUComputePassEncoder|null = null;
    let current: Pipeline|null = null;
    for (const dispatch of run) {
      if (!passOnChecks(dispatch, own)) continue;
      const {step, pipeline, binding} = dispatch;
      if (own.length > 0) {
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
      pass.setBindGroup(0, this.bindGroups.bindGroupOf(binding), this.dynamicOffset);
      pass.dispatchWorkgroups(step.workgroups[0], step.workgroups[1], step.workgroups[2]);
      this.dispatches++;
    }
    pass?.end();
  }
}

/** Makes a dispatch's outputs depend on what its inputs depend on. Returns false if it is known to fail. */
function passOnChecks({step, pipeline, binding: {buffers}}: Dispatch, own: readonly Check[]): boolean {
  let checks = pipeline.error === null ? own : [Check.failure(step.label, pipeline.error)];
  const dependencies = step.updatesInPlace ? buffers.length : step.readCount;
  for (let i = 0; i < dependencies; i++) {
    const buffer = buffers[i];
    if (buffer.checks.length === 0) continue;
    if (buffer.checks.every(check => check.state === 'passed')) buffer.checks = NO_CHECKS;
    checks = mergeChecks(checks, buffer.checks);
  }
  for (let i = step.readCount; i < buffers.length; i++) buffers[i].checks = checks;
  return checks.length === 0 || checks.every(check => check.state !== 'failed');
}

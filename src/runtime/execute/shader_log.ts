/** What WEBGPU_PRINT_SHADER and WEBGPU_ENGINE_COMPILE_ONLY need to know of the shaders of new plans. */
import {flag} from '../../flags';
import type {PlanStep} from '../plan';
import type {Pipeline} from './pipeline_cache';

export class ShaderLog {
  private readonly printed = new WeakSet<Pipeline>();
  private readonly precompiled = new Map<Pipeline, string>();

  add(pipeline: Pipeline, {label, code}: PlanStep): void {
    if (flag('WEBGPU_ENGINE_COMPILE_ONLY')) this.precompiled.set(pipeline, label);
    const filter = String(flag('WEBGPU_PRINT_SHADER')).toLowerCase();
    if (filter === '' || this.printed.has(pipeline)) return;
    if (filter !== 'all' && !filter.split(',').some(part => label.toLowerCase().includes(part.trim()))) return;
    this.printed.add(pipeline);
    console.group(label);
    console.debug(code);
    console.groupEnd();
  }

  /** Waits for the shaders that were asked for under WEBGPU_ENGINE_COMPILE_ONLY, and rejects if one does not compile. */
  async checkPrecompiled(): Promise<void> {
    const pipelines = [...this.precompiled];
    this.precompiled.clear();
    await Promise.all(pipelines.map(async ([pipeline, label]) => {
      await pipeline.compile();
      if (pipeline.error !== null) throw new Error(`WebGPU could not compile ${label}: ${pipeline.error}`);
    }));
  }
}

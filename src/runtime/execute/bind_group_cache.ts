/** Bind groups by layout and buffers. Making one costs four times as much as encoding a dispatch. */
import type {Check} from '../errors/checks';
import {catchGpuErrors} from '../errors/scopes';
import type {DeviceBuffer} from '../memory/device_buffer';
import type {PlanStep} from '../plan';
import type {Layout} from './pipeline_cache';
import type {UniformArena} from './uniform_arena';

const MAX_BIND_GROUPS = 16384;
const STAND_IN_BYTES = 256;

export class Binding {
  gpuBindGroup: GPUBindGroup|null = null;
  /** The check on its first use, or on its first after a failure. */
  check: Check|null = null;
  private readonly hasForeignBuffer: boolean;

  constructor(
      readonly layout: Layout, readonly uniformBytes: number, readonly buffers: readonly DeviceBuffer[],
      readonly faultPage: DeviceBuffer|null, readonly next: Binding|undefined) {
    this.hasForeignBuffer = buffers.some(buffer => buffer.isForeign);
  }

  /** The application can destroy its own buffer at any time. */
  get isProven(): boolean {
    return this.check?.state === 'passed' && !this.hasForeignBuffer;
  }
}

export class BindGroupCache {
  bindGroupsCreated = 0;
  private readonly buckets = new Map<number, Binding>();
  private count = 0;
  /** By binding. With these in place of buffers that have no memory, a dispatch still computes its other outputs. */
  private readonly standIns = new Map<number, GPUBuffer>();

  constructor(private readonly device: GPUDevice, private readonly arena: UniformArena) {}

  find(layout: Layout, {slots, uniformBytes}: PlanStep, buffers: readonly DeviceBuffer[], faultPage: DeviceBuffer|null): Binding {
    let hash = layout.id;
    for (let i = 0; i < slots.length; i++) hash = Math.imul(hash, 0x9e3779b1) + buffers[slots[i]].id | 0;
    hash &= 0x3fffffff;
    for (let binding = this.buckets.get(hash); binding !== undefined; binding = binding.next) {
      let same = binding.layout === layout && binding.uniformBytes === uniformBytes && binding.faultPage === faultPage;
      for (let i = 0; same && i < slots.length; i++) same = binding.buffers[i] === buffers[slots[i]];
      if (same) return binding;
    }
    if (this.count === MAX_BIND_GROUPS) this.clear();
    this.count++;
    const binding = new Binding(layout, uniformBytes, slots.map(slot => buffers[slot]), faultPage, this.buckets.get(hash));
    this.buckets.set(hash, binding);
    return binding;
  }

  /** Errors go to the caller's error scope. */
  bindGroupOf(binding: Binding): GPUBindGroup {
    if (binding.gpuBindGroup === null) {
      const resources: GPUBufferBinding[] = [
        {buffer: this.arena.buffer, size: binding.uniformBytes},
        ...binding.buffers.map(({whole, offset, bytes}, i) =>
          whole.failure === null ? {buffer: whole.gpuBuffer, offset, size: bytes} : this.standIn(i)),
      ];
      if (binding.faultPage !== null) resources.push({buffer: binding.faultPage.gpuBuffer, size: binding.layout.faultBytes});
      for (const {whole} of binding.buffers) whole.isTouched = true;
      binding.gpuBindGroup = this.device.createBindGroup(
          {layout: binding.layout.bindGroup, entries: resources.map((resource, index) => ({binding: index, resource}))});
      this.bindGroupsCreated++;
    }
    return binding.gpuBindGroup;
  }

  clear(): void {
    this.buckets.clear();
    this.count = 0;
  }

  dispose(): void {
    this.clear();
    this.standIns.forEach(buffer => buffer.destroy());
  }

  private standIn(index: number): GPUBufferBinding {
    const {device, standIns} = this;
    if (!standIns.has(index)) {
      // It is made when memory is short, and one that failed must not spoil later dispatches.
      void catchGpuErrors(device, () => standIns.set(index, device.createBuffer({size: STAND_IN_BYTES, usage: GPUBufferUsage.STORAGE})))
          .then(error => error !== null && standIns.delete(index));
    }
    return {buffer: standIns.get(index) as GPUBuffer};
  }
}

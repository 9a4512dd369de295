/** A driver's threads crash the process if they are still at work while `process.exit` unloads their library. */
import type {DeviceContext} from '../runtime/device/device';
import {LossWatch} from '../runtime/device/loss';
import {PipelineCache} from '../runtime/execute/pipeline_cache';

/** Weak, because the application may drop a device of its own. */
const open = new Set<WeakRef<GPUDevice>>();
const finishers = new WeakMap<GPUDevice, () => void>();

function waitForQueue({device, syncReader}: DeviceContext): void {
  const buffer = device.createBuffer({size: 4, usage: syncReader.usage | GPUBufferUsage.COPY_DST});
  const encoder = device.createCommandEncoder();
  encoder.clearBuffer(buffer);
  device.queue.submit([encoder.finish()]);
  syncReader.read(buffer, 4, () => undefined);
}

function finishAll(): void {
  for (const reference of open) {
    const device = reference.deref();
    if (device !== undefined && LossWatch.of(device).info === null) finishers.get(device)?.();
  }
}

export function finishBeforeExit(context: DeviceContext, isApplications: boolean): void {
  const {device} = context;
  if (finishers.has(device)) return;
  if (open.size === 0) process.on('exit', finishAll);
  open.add(new WeakRef(device));
  const {queue} = PipelineCache.of(device);
  queue.betweenWaves = startNext => setTimeout(startNext).unref();
  // Only destroying waits for compiles too, but then a later exit handler could read nothing.
  finishers.set(device, () => !isApplications && queue.hasRunning ? device.destroy() : waitForQueue(context));
}

/**
 * The reductions and scans assume that a workgroup is cut into full subgroups of one size. WGSL does not promise it,
 * so a device has to show it once, before its first backend starts.
 */
import type {SubgroupSizes} from '../../device_profile';
import {catchGpuErrors} from '../errors/scopes';

/** The sizes of the workgroups that shuffle. */
const WORKGROUP_SIZES = [128, 256];
const WORKGROUPS = 4;

/** Each thread that finds all in order marks its place, as the programs number it. */
function shaderFor(threads: number, first: number, {min, max}: SubgroupSizes): string {
  return `enable subgroups;
@group(0) @binding(0) var<storage, read_write> marks: array<u32>;
@compute @workgroup_size(${threads})
fn checkSubgroups(@builtin(workgroup_id) group: vec3u, @builtin(subgroup_id) subgroup: u32, @builtin(subgroup_size) size: u32,
    @builtin(subgroup_invocation_id) lane: u32) {
  let place = subgroup * size + lane;
  let present = subgroupAdd(1u);
  let neighbour = subgroupShuffleXor(place, 1u);
  if (present == size && neighbour == (place ^ 1u) && size >= ${min}u && size <= ${max}u && place < ${threads}u) {
    marks[${first}u + group.x * ${threads}u + place] = 1u;
  }
}`;
}

/** False too where the check cannot run. The programs that use shared memory are right on every device. */
export async function hasFullSubgroups(device: GPUDevice, sizes: SubgroupSizes): Promise<boolean> {
  const buffers: GPUBuffer[] = [];
  try {
    let threadsInAll = 0;
    const compiles: Promise<GPUComputePipeline>[] = [];
    void catchGpuErrors(device, () => {
      for (const threads of WORKGROUP_SIZES) {
        const module = device.createShaderModule({code: shaderFor(threads, threadsInAll, sizes)});
        compiles.push(device.createComputePipelineAsync({layout: 'auto', compute: {module, entryPoint: 'checkSubgroups'}}));
        threadsInAll += threads * WORKGROUPS;
      }
    });
    const pipelines = await Promise.all(compiles);
    let mapping!: Promise<undefined>;
    void catchGpuErrors(device, () => {
      const size = threadsInAll * 4;
      const marks = device.createBuffer({size, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC});
      const staging = device.createBuffer({size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST});
      buffers.push(staging, marks);
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const pipeline of pipelines) {
        const entries = [{binding: 0, resource: {buffer: marks}}];
        pass.setPipeline(pipeline);
        pass.setBindGroup(0, device.createBindGroup({layout: pipeline.getBindGroupLayout(0), entries}));
        pass.dispatchWorkgroups(WORKGROUPS);
      }
      pass.end();
      encoder.copyBufferToBuffer(marks, 0, staging, 0, size);
      device.queue.submit([encoder.finish()]);
      mapping = staging.mapAsync(GPUMapMode.READ);
    });
    await mapping;
    return new Uint32Array(buffers[0].getMappedRange()).every(mark => mark === 1);
  } catch {
    return false;
  } finally {
    for (const buffer of buffers) buffer.destroy();
  }
}

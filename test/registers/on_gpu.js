/** on_gpu.js FAMILY PATTERN, on an absent GPU: prints a JSON line for each shader of the workloads whose names match. */
import {startCompiler} from './compiler.js';
import {ONNX_WORKLOADS} from './onnx_workloads.js';
import {MIXED_PRECISION_WORKLOADS, WORKLOADS} from './workloads.js';

const [family, pattern] = process.argv.slice(2);

/** No browser has subgroup matrices. */
const MIXED_PRECISION = {WEBGPU_CUSTOM_MIXED_PRECISION: true, WEBGPU_CUSTOM_SUBGROUP_MATRIX: false};

async function main() {
  for (const [flags, workloads] of [[{}, {...WORKLOADS, ...ONNX_WORKLOADS}], [MIXED_PRECISION, MIXED_PRECISION_WORKLOADS]]) {
    const shadersOf = await startCompiler({...flags, WEBGPU_CUSTOM_GPU_FAMILY: family});
    for (const [workload, work] of Object.entries(workloads).filter(([name]) => new RegExp(pattern).test(name))) {
      for (const shader of await shadersOf(work)) console.log(JSON.stringify({workload, ...shader}));
    }
  }
}

// What executes nothing may leave the backend waiting for an answer.
void main().then(() => process.stdout.write('', () => process.exit(0)));

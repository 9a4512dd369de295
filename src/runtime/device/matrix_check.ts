/** The WGSL of subgroup matrices is experimental, so another version of Dawn may offer the feature and refuse the programs' code. */
import type {MatrixShape} from '../../device_profile';
import {MATRIX_DIRECTIVES} from '../../wgsl/syntax';
import {catchGpuErrors} from '../errors/scopes';

/** The shader has each form that the programs use. It is only parsed, which takes far less than a pipeline. */
export async function acceptsMatrixCode(device: GPUDevice, {rows, columns, depth}: MatrixShape): Promise<boolean> {
  const code = `${MATRIX_DIRECTIVES}
var<workgroup> tiles: array<vec4<u32>, 128>;
var<workgroup> mark: atomic<u32>;
fn checkMatrices() {
  let at = workgroupUniformLoad(&mark);
  let a = subgroupMatrixLoad<subgroup_matrix_left<f16, ${depth}, ${rows}>, row_major>(&tiles, at, 3u);
  let b = subgroupMatrixLoad<subgroup_matrix_right<f16, ${columns}, ${depth}>, col_major>(&tiles, at, 3u);
  let sums = subgroupMatrixMultiplyAccumulate(a, b, subgroup_matrix_result<f32, ${columns}, ${rows}>(0.0));
  subgroupMatrixStore<row_major>(&tiles, at, sums, 5u);
}`;
  return await catchGpuErrors(device, () => device.createShaderModule({code})) === null;
}

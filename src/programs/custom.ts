/** A checked, immutable copy of a program that comes from the application. */
import type {DataType, TensorInfo} from '@tensorflow/tfjs-core';
import type {DeviceProfile} from '../device_profile';
import type {DispatchLayout} from '../wgsl/coordinates';
import {mainArity} from '../wgsl/entry_point';
import type {DeviceDType} from '../wgsl/syntax';
import type {Uniforms} from '../wgsl/uniform_block';
import type {LoadFusion, Triple, WebGPUProgram} from './program';

export class CustomProgram implements WebGPUProgram {
  readonly name: string;
  readonly dtype: DeviceDType;
  readonly variableNames: readonly string[];
  readonly outputShape: readonly number[];
  readonly workgroupSize: Triple;
  readonly dispatch: Triple;
  readonly dispatchLayout: DispatchLayout|undefined;
  readonly loadFusion: LoadFusion|undefined;
  readonly storeFusion: boolean|undefined;
  private readonly uniforms: Uniforms;
  private readonly code: string;

  constructor(program: WebGPUProgram, inputs: readonly TensorInfo[], dtype: DataType, profile: DeviceProfile) {
    this.name = program.constructor === Object ? 'a custom program' : program.constructor.name;
    const fail = (cause: string): never => {
      throw new Error(`runWebGPUProgram cannot run ${this.name}: ${cause}.`);
    };
    const {variableNames, outputShape, workgroupSize, dispatch} = program;
    if (inputs.length !== variableNames.length) fail(`it has ${variableNames.length} variableNames, and got ${inputs.length} inputs`);
    if (inputs.length >= profile.maxBindings) {
      fail(`its ${inputs.length} inputs and its output pass maxStorageBuffersPerShaderStage, ${profile.maxBindings}`);
    }
    const badName = variableNames.find(name => !/^[A-Za-z]\w*$/.test(name));
    if (badName !== undefined) fail(`the variable name ${JSON.stringify(badName)} is not an identifier`);
    for (const [field, counts] of Object.entries({outputShape, workgroupSize, dispatch})) {
      const isValid = Array.isArray(counts) && (field === 'outputShape' || counts.length === 3) &&
          counts.every(count => Number.isInteger(count) && count >= 0);
      if (!isValid) fail(`its ${field} is ${JSON.stringify(counts)}`);
    }
    this.dtype = dtype === 'string' || dtype === 'complex64' ? fail(`a program cannot write ${dtype}`) : dtype;
    this.variableNames = [...variableNames];
    this.outputShape = [...outputShape];
    this.workgroupSize = [...workgroupSize];
    this.dispatch = [...dispatch];
    this.dispatchLayout = structuredClone(program.dispatchLayout);
    this.loadFusion = program.loadFusion;
    this.storeFusion = program.storeFusion;
    this.uniforms = structuredClone(program.getUniforms?.() ?? {});
    this.code = program.getUserCode();
    if (mainArity(this.code) === null) {
      fail('its WGSL must define fn main(), fn main(index: i32) or fn main(group: vec3<i32>, local: i32)');
    }
  }

  getUniforms(): Uniforms {
    return this.uniforms;
  }

  getUserCode(): string {
    return this.code;
  }
}

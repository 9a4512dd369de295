/** The KernelBackend contract. It owns a graph and a runtime, and delegates to them. */
import {
  backend_util, type BackendTimingInfo, type DataType, engine, type GPUData, KernelBackend, type Tensor, type TensorInfo, util,
  type WebGPUData,
} from '@tensorflow/tfjs-core';
import {product} from '../arithmetic';
import {flag} from '../flags';
import {nameOfProgram, runCustomProgram} from '../graph/custom_programs';
import {Graph, isCountable} from '../graph/graph';
import {memoryOf, timeOf, type WebGPUMemoryInfo} from '../graph/measurements';
import {complexOperand, type Operand, operand} from '../graph/operand';
import {Reader} from '../graph/reader';
import {type DeviceLostCallback, type DeviceOpener, Recovery} from '../graph/recovery';
import {copyForApplication, valueFromBuffer} from '../graph/shared_buffers';
import type {HostArray, NumericArray} from '../graph/value';
import {refuseProgram} from '../programs/custom/custom_program';
import type {ProgramUniforms, UserProgram} from '../programs/custom/user_program';
import type {DeviceContext} from '../runtime/device/device';
import {Runtime} from '../runtime/runtime';
import {decide, isSymbolic, now, pinned} from '../symbolic/derived';
import {type Dim, productOf} from '../symbolic/dim';
import {HandleTable} from './handles';

export class WebGPUCustomBackend extends KernelBackend {
  /** @internal */
  readonly graph: Graph;
  /** @internal */
  readonly reader: Reader;
  /** @internal */
  readonly handles: HandleTable;
  /** @internal Reads that begin while this is set call it when they end, and reject if it throws. */
  checkAfterRead: (() => void)|null = null;
  private readonly recovery: Recovery;

  /** @internal */
  constructor(context: DeviceContext, open: DeviceOpener) {
    super();
    this.graph = new Graph(new Runtime(context));
    this.recovery = new Recovery(this.graph, open);
    this.reader = new Reader(this.graph);
    this.handles = new HandleTable(this, this.graph);
  }

  get device(): GPUDevice {
    return this.runtime.device;
  }

  get queue(): GPUQueue {
    return this.device.queue;
  }

  private get runtime(): Runtime {
    return this.graph.runtime;
  }

  /** Calls back each time the device is lost, and soon if it is lost now. The result stops that. */
  onDeviceLost(callback: DeviceLostCallback): () => void {
    return this.recovery.subscribe(callback);
  }

  /** Goes on with a new device if this one is lost. A backend on the application's own device needs its successor. */
  recover(device?: GPUDevice): Promise<void> {
    return this.recovery.recover(device);
  }

  /** Computes and submits every live pending tensor, without waiting for the GPU. */
  flush(): void {
    this.graph.recorder?.refuse('it calls flush');
    this.graph.computeAll();
    this.runtime.submitNow();
  }

  /** Resolves once the shaders of all work so far are compiled, and the work is done. It goes with WEBGPU_ENGINE_COMPILE_ONLY. */
  async checkCompileCompletionAsync(): Promise<void> {
    this.graph.recorder?.refuse('it calls checkCompileCompletionAsync');
    this.graph.computeAll();
    await Promise.all([this.runtime.shaderLog.checkPrecompiled(), this.runtime.finished()]);
  }

  /**
   * Adds a program to the pending work. The result's dtype defaults to that of the first input. Given an `output`, the
   * program starts from its values and replaces them, and the result is that tensor.
   */
  runWebGPUProgram(
      program: UserProgram, inputs: readonly TensorInfo[], dtype?: DataType|null, uniforms?: ProgramUniforms|null,
      output?: TensorInfo|null): TensorInfo {
    const name = nameOfProgram(program);
    if (!Array.isArray(inputs) || inputs.some(input => input?.dataId == null)) refuseProgram(name, 'its inputs must be a list of tensors');
    const operands = inputs.map(input => this.operandOf(input));
    const initial = output == null ? null : this.outputToUpdate(name, output);
    this.graph.beginKernel(name, true);
    try {
      const result = runCustomProgram(
          this.graph, name, {program, inputs: operands, dtype: dtype ?? inputs[0]?.dtype ?? 'float32', uniforms: uniforms ?? [], initial});
      if (output == null) return this.tensorInfoOf({...result, shape: [...result.shape]});
      this.handles.overwrite(output, result.value);
      return output;
    } finally {
      this.graph.endKernel();
    }
  }

  /** Data for a custom kernel's own use, zeros by default. The kernel returns it, or frees it with `disposeData`. */
  makeTensorInfo(shape: number[], dtype: DataType, values?: backend_util.BackendValues|string[]): TensorInfo {
    util.assertNonNegativeIntegerDimensions(shape);
    const length = product(shape) * (dtype === 'complex64' ? 2 : 1);
    const given = values ?? (dtype === 'string' ? new Array<string>(length).fill('') : util.makeZerosTypedArray(length, dtype));
    util.assert(given.length === length, () =>
        `makeTensorInfo needs ${length} values for the shape [${shape.join()}], and got ${given.length}.`);
    const data = Array.isArray(given) ? given.map(item => typeof item === 'string' ? util.encodeString(item) : item) : given;
    return {dataId: this.write(data, shape, dtype), shape, dtype};
  }

  /** @internal */
  operandOf(tensor: TensorInfo): Operand {
    const {dataId, shape, dtype} = tensor;
    this.graph.recorder?.notice(dataId, tensor);
    const {value, imag, dims} = this.handles.get(dataId);
    if (dims !== null) pinned(dims);
    return {value, imag, shape, dtype};
  }

  /** @internal For ops that follow symbols. They have shortcuts for an empty value, so its sizes are pinned. */
  symbolicOperandOf(tensor: TensorInfo): Operand<Dim> {
    const {value, imag, dims} = this.handles.get(tensor.dataId);
    return dims !== null && decide(isCountable, productOf(dims)) ? {value, imag, shape: dims, dtype: tensor.dtype} : this.operandOf(tensor);
  }

  /** @internal The tensor's elements, if having them takes no read. The array must not be changed. */
  hostCopyOf(tensor: TensorInfo): backend_util.BackendValues|null {
    return this.handles.get(tensor.dataId).value.host;
  }

  /** @internal For a computed tensor that nobody will read. It rejects as a read would if an assertion that it depends on failed. */
  async confirm(tensor: TensorInfo): Promise<void> {
    const {verdict} = this.operandOf(tensor).value;
    if (verdict?.state === 'pending') await this.runtime.settleVerdicts();
    verdict?.throwUnlessPassed();
  }

  /** @internal A new data id for the operand. Its shape is copied, because results share theirs with the tables of meanings. */
  tensorInfoOf(result: Operand<Dim>): TensorInfo {
    const {shape, dtype} = result;
    const dataId = this.handles.create(result);
    if (this.graph.recorder?.scope !== undefined && isSymbolic(shape)) dataId.dims = shape;
    return {dataId, shape: dataId.dims === null ? shape.slice() as number[] : shape.map(now), dtype};
  }

  /** @internal */
  tensorOf(result: Operand<Dim>): Tensor {
    return engine().makeTensorFromTensorInfo(this.tensorInfoOf(result), this);
  }

  override write(values: backend_util.BackendValues, shape: number[], dtype: DataType): object {
    if (dtype !== 'string') this.graph.assertFits(dtype === 'complex64' ? values.length / 2 : values.length, 'tensor');
    return this.handles.create(this.copyFromHost(values, shape, dtype));
  }

  override move(dataId: object, values: backend_util.BackendValues, shape: number[], dtype: DataType, refCount: number): void {
    this.handles.adopt(dataId, this.copyFromHost(values, shape, dtype), refCount);
  }

  override async read(dataId: object): Promise<backend_util.BackendValues> {
    const {value, imag} = this.handles.get(dataId);
    const {reader, checkAfterRead} = this;
    const values = imag === null ? await reader.read(value) : interleave(await Promise.all([reader.read(value), reader.read(imag)]));
    checkAfterRead?.();
    return values;
  }

  override readSync(dataId: object): backend_util.BackendValues {
    this.graph.recorder?.notice(dataId, null);
    const {value, imag} = this.handles.get(dataId);
    const real = this.reader.readSync(value);
    return imag === null ? real : interleave([real, this.reader.readSync(imag)]);
  }

  override readToGPU(dataId: object): GPUData {
    const {value, imag, dtype} = this.handles.get(dataId);
    const shape = engine().state.tensorInfo.get(dataId)?.shape ?? [value.size];
    const {copy, gpuBuffer} = copyForApplication(this.graph, {value, imag, shape, dtype});
    return {tensorRef: this.tensorOf(copy), buffer: gpuBuffer};
  }

  override createTensorFromGPUData({buffer, zeroCopy}: WebGPUData, shape: number[], dtype: DataType): Tensor {
    if (dtype !== 'float32' && dtype !== 'int32') throw new Error(`A GPUBuffer cannot hold a ${dtype} tensor.`);
    util.assertNonNegativeIntegerDimensions(shape);
    const value = valueFromBuffer(this.graph, buffer, product(shape), dtype, zeroCopy === true);
    return this.tensorOf(operand(value, shape));
  }

  override disposeData(dataId: object, force = false): boolean {
    const handle = this.handles.find(dataId);
    if (handle === undefined) return true;
    if (--handle.refCount > 0 && !force) return false;
    // A result that nobody reads is normally never computed, and so never compiled.
    if (handle.value.users === 0 && handle.value.operation !== null) this.compileIfAsked();
    this.handles.remove(dataId, handle);
    this.runtime.pool.trimAfterDisposal();
    return true;
  }

  override incRef(dataId: object): void {
    this.handles.addReference(dataId);
  }

  override refCount(dataId: object): number {
    return this.handles.find(dataId)?.refCount ?? 0;
  }

  override numDataIds(): number {
    return this.handles.count;
  }

  override memory(): WebGPUMemoryInfo {
    return memoryOf(this.graph);
  }

  override timerAvailable(): boolean {
    return true;
  }

  override time(f: () => void): Promise<BackendTimingInfo> {
    if (this.graph.recorder !== null) {
      // A profile or debug mode times every kernel, and a trace runs none.
      f();
      return Promise.resolve({kernelMs: 0});
    }
    this.flush();
    return timeOf(this.runtime, () => {
      f();
      this.flush();
    });
  }

  override floatPrecision(): 32 {
    return 32;
  }

  /** The device stays, because other backends share it. */
  override dispose(): void {
    this.recovery.dispose();
    this.reader.sendRequests();
    this.graph.dispose();
    this.runtime.dispose();
  }

  private compileIfAsked(): void {
    if (!flag('WEBGPU_ENGINE_COMPILE_ONLY') || this.graph.recorder !== null) return;
    this.graph.computeAll();
    this.runtime.submitWhenCompiled();
  }

  private outputToUpdate(name: string, output: TensorInfo): Operand {
    const initial = this.operandOf(output);
    const {buffer, host, operation} = initial.value;
    if (buffer?.isForeign) refuseProgram(name, 'its output cannot be a GPUBuffer of the application\'s; use dataToGPU on the result');
    if (!this.handles.canOverwrite(output)) {
      refuseProgram(name, 'its output shares its data with other tensors. Pass the tensor itself, and call incRef only afterwards');
    }
    if (buffer === null && host === null && operation === null) this.graph.recorder?.refuse(`${name} overwrites an input or a variable`);
    return initial;
  }

  private copyFromHost(values: backend_util.BackendValues, shape: number[], dtype: DataType): Operand {
    if (dtype !== 'complex64') return operand(this.graph.copyFromHost(values, dtype), shape);
    const {real, imag} = backend_util.splitRealAndImagArrays(values as Float32Array);
    return complexOperand(this.graph.copyFromHost(real, 'float32'), this.graph.copyFromHost(imag, 'float32'), shape);
  }
}

function interleave([real, imag]: readonly HostArray[]): NumericArray {
  return backend_util.mergeRealAndImagArrays(real as Float32Array, imag as Float32Array);
}

/** Holds the pending values, and decides when to compute them. */
import type {NodeList} from '../compiler/node';
import {isMeaning, type Operation, unpacks} from '../compiler/operation';
import {PlanCache} from '../compiler/plan_cache';
import {LARGEST_HEAD} from '../compiler/rewrites/attention';
import {describeExcess, type DeviceProfile, MAX_ELEMENTS} from '../device_profile';
import {GPU_FAMILIES} from '../gpu_families';
import {AssertedRun} from '../runtime/errors/verdicts';
import {DeviceBuffer} from '../runtime/memory/device_buffer';
import type {Plan} from '../runtime/plan';
import type {Runtime} from '../runtime/runtime';
import {padForeignInputs} from '../runtime/transfer/foreign_buffers';
import {decide, type Derived, now, pinned} from '../symbolic/derived';
import type {Dim} from '../symbolic/dim';
import {floatBits} from '../wgsl/uniform_block';
import {Lineage, type Origin} from './lineage';
import {Liveness} from './liveness';
import {Snapshot} from './snapshot';
import {Tuner} from './tuner';
import {allocateHostArray, type HostArray, type NumericArray, Value, type ValueDType} from './value';

/** Larger arrays go to the device as they are written, which is also their snapshot. */
export const MAX_HOST_COPY_SIZE = 16384;
/** After this many programs the GPU starts, while the host goes on issuing. */
const PROGRAMS_PER_BATCH = 32;
const MAX_PENDING_VALUES = 4096;
/** A longer chain of views is computed like any other result, or it could grow for ever. */
const MAX_PENDING_VIEWS = 64;
const MAX_PINNED_BYTES = 64 * 2 ** 20;
/** A product of less depth is taken for an outer product, and refused at once if it is too large. */
const SMALLEST_HEAD = 8;

export class Graph extends Liveness {
  profile: DeviceProfile;
  plans: PlanCache;
  /** Each hears of every list that is computed, which is how tuning learns what there is to tune. */
  readonly listObservers = new Set<(list: NodeList) => void>();
  /** While set, no cap starts a flush, because the work will be thrown away. */
  isRehearsing = false;
  /** While a prompt runs in chunks, the length that its caches will have at its end. */
  comingCacheLength = 0;
  origin: Origin|null = null;
  /** While set, products that are added may round their operands to f16 for subgroup matrices. */
  mayRound = false;
  private tuner: Tuner;
  private kernel = '';
  /** The fewest bytes that were pinned since the last flush that a cap started. They were cheaper to keep than to free. */
  private toleratedBytes = 0;
  /** Values added since the last flush, and how many of them earlier kernels added. */
  private fresh: Value[] = [];
  private freshBeforeKernel = 0;
  private freshPrograms = 0;
  private lastSoftmax: Value|null = null;
  /** The last product that is too large for a buffer. */
  private unstoredScores: Value|null = null;
  private readsForeignBuffer = false;
  private endOfTask: ReturnType<typeof setTimeout>|null = null;

  constructor(runtime: Runtime) {
    super(runtime);
    this.profile = runtime.profile;
    this.plans = new PlanCache(runtime);
    this.tuner = new Tuner(runtime);
  }

  /** The length of a long prompt's chunks. */
  get prefillTokens(): number {
    return (this.tuner.hasFoundLargeGpu ? GPU_FAMILIES.nvidia : this.profile).prefillTokens;
  }

  /** The old runtime's buffers have all failed, so values go on from their host copies or their pending work. */
  moveTo(runtime: Runtime): void {
    this.runtime = runtime;
    this.profile = runtime.profile;
    this.plans.dispose();
    this.plans = new PlanCache(runtime);
    this.tuner = new Tuner(runtime);
  }

  /** A value that owns `values` from now on. */
  fromHost(values: HostArray, dtype: ValueDType): Value {
    const value = new Value(values.length, dtype);
    value.host = values;
    return value;
  }

  /** A value with what `values` holds now, whatever its owner does to it later. */
  copyFromHost(values: HostArray, dtype: ValueDType): Value {
    if (dtype === 'string') return this.fromHost(values.slice(), dtype);
    const numbers = values as NumericArray;
    // An array that the device cannot hold may be moved here from another backend, and is refused when a kernel needs it.
    if (numbers.length > MAX_HOST_COPY_SIZE && this.recorder === null && numbers.length * 4 <= this.profile.maxBindingBytes) {
      return this.fromBuffer(this.runtime.upload(deviceArray(numbers, dtype)), numbers.length, dtype);
    }
    const copy = allocateHostArray(dtype, numbers.length);
    copy.set(numbers);
    return this.fromHost(copy, dtype);
  }

  /** Takes over one reference to the buffer. The value must be held at once. */
  fromBuffer(buffer: DeviceBuffer, size: number, dtype: ValueDType): Value {
    const value = new Value(size, dtype);
    value.takeBuffer(buffer);
    return value;
  }

  /** Elements that each replay of a recording computes anew. There is at least one, and their number is fixed unless `dim` is given. */
  fromDerived(elements: Derived<NumericArray>, dtype: ValueDType, dim: Dim = elements.value.length): Value {
    const value = new Value(now(dim), dtype);
    value.derivedHost = elements;
    if (typeof dim !== 'number') value.dim = dim;
    return value;
  }

  add(operation: Operation, inputs: readonly Value[], dim: Dim, dtype: ValueDType): Value {
    const size = typeof dim === 'number' ? dim : decide(isCountable, dim) ? dim.value : pinned(dim);
    if (size === 0) return this.fromHost(allocateHostArray(dtype, 0), dtype);
    if (!this.fits(size) && !this.mayStayUnstored(operation, size)) this.assertFits(size);
    for (const input of inputs) {
      if (input.buffer?.isForeign) {
        // It must be computed before the owner can write again, so it cannot wait for an attention.
        this.assertFits(size);
        this.readsForeignBuffer = true;
      }
      const goesOn = input.operation !== null && (size === input.size || isMeaning(operation, 'matMul'));
      if (!this.fits(input.size) && !goesOn) this.assertReadable(input);
    }
    const value = this.pending(operation, inputs, size, dtype);
    if (typeof dim !== 'number') value.dim = dim;
    if (operation.kind === 'meaning' || operation.kind === 'program') this.freshPrograms++;
    if (operation.kind === 'meaning') {
      if (operation.name === 'softmax') this.lastSoftmax = value;
      else if (!this.fits(size)) this.unstoredScores = value;
    }
    if (operation.kind === 'elementwise' && operation.name === 'ZeroIfNan' && inputs[0] === this.lastSoftmax) this.lastSoftmax = value;
    this.fresh.push(value);
    return value;
  }

  fits(size: number): boolean {
    return size * 4 <= this.profile.maxBindingBytes && size <= MAX_ELEMENTS;
  }

  assertFits(size: number, caller = this.kernel): void {
    if (!this.fits(size)) throw new Error(`${caller}: ${describeExcess(size, this.profile)}`);
  }

  /** A batch is best cut before a kernel that would start a dispatch of its own anyway. */
  beginKernel(name: string, startsDispatch: boolean): void {
    this.kernel = name;
    if (this.recorder !== null || this.isRehearsing) return;
    this.toleratedBytes = Math.min(this.toleratedBytes, this.pinnedBytes);
    const isFull = startsDispatch && this.freshPrograms >= PROGRAMS_PER_BATCH * (this.isInsideAttention ? 2 : 1);
    if (isFull || this.fresh.length >= MAX_PENDING_VALUES || this.pinnedBytes > this.toleratedBytes + MAX_PINNED_BYTES) {
      this.computeFrontier([]);
      // A gradient tape holds many pending values of each activation. To compute them would take more than it frees.
      if (this.pinnedBytes > MAX_PINNED_BYTES && this.pinnedBytes > this.bytesOfRecipes) this.computeAll();
      this.toleratedBytes = this.pinnedBytes > MAX_PINNED_BYTES ? this.pinnedBytes : 0;
      this.runtime.submitWhenCompiled();
    }
  }

  /** Call it once the kernel's results are held. */
  endKernel(): void {
    const {fresh} = this;
    for (let i = fresh.length - 1; i >= this.freshBeforeKernel; i--) {
      if (fresh[i].holders === 0 && fresh[i].users === 0) this.discard(fresh[i]);
    }
    this.freshBeforeKernel = fresh.length;
    if (this.readsForeignBuffer && this.recorder === null) {
      // Its owner may write to it as soon as the kernel returns.
      this.computeAll();
      this.runtime.submitNow();
    } else if (this.endOfTask === null && fresh.length > 0) {
      this.endOfTask = setTimeout(() => this.flushAtEndOfTask());
    }
  }

  /** Queues the work for `wanted`, and for every held pending value. Of a cache, only its store is needed. */
  computeAll(wanted: readonly Value[] = []): void {
    const pending = this.recipes.size > 0 ? [...this.recipes, ...this.fresh] : this.fresh;
    const held = pending.filter(value => value.operation !== null && value.holders > 0);
    this.compute(held.map(value => value.isViewOfStore ? value.inputs[0] : value).concat(wanted).filter(value => value.operation !== null));
  }

  /**
   * Queues the work for `wanted` and for the newest results. Held values on the way to them, which inside tidy
   * are all, may stay pending, and so do views, which a later kernel can fold into its loads.
   */
  computeFrontier(wanted: readonly Value[]): void {
    const targets = wanted.filter(value => value.operation !== null);
    const leftovers: Value[] = [];
    for (const value of this.fresh) {
      if (value.operation === null || value.holders === 0) continue;
      leftovers.push(value);
      if (value.users > 0) continue;
      let source = value;
      for (let depth = 0; depth < MAX_PENDING_VIEWS && source.operation?.kind === 'view'; depth++) source = source.inputs[0];
      if (source.operation !== null && !unpacks(source.operation)) targets.push(source.operation.kind === 'view' ? value : source);
    }
    this.compute(targets);
    for (const value of leftovers) {
      if (value.operation !== null) this.recipes.add(value);
    }
  }

  /** The buffer of a value that is not pending, uploaded or unpacked if need be. */
  bufferOf(value: Value): DeviceBuffer {
    const {buffer} = value;
    if (buffer !== null && (buffer.failure === null || (value.host === null && value.packed === null))) return buffer;
    const isComputed = value.operation !== null || value.packed !== null;
    if (isComputed && !this.fits(value.size)) return DeviceBuffer.failed(describeExcess(value.size, this.profile));
    if (value.packed !== null && value.host === null) return value.takeBuffer(this.unpackedBuffer(value));
    if (value.host === null) return DeviceBuffer.failed('it was made inside a function given to capture. Return it from the function.');
    return value.takeBuffer(this.runtime.upload(deviceArray(value.host as NumericArray, value.dtype)));
  }

  /** Queues a plan over leaves that are not pending. The result has a buffer in each of the plan's outputs. */
  run(plan: Plan, leaves: readonly Value[], lineage: Lineage|null = null, beforeAllocating?: () => void): DeviceBuffer[] {
    const buffers = new Array<DeviceBuffer>(plan.slotBytes.length);
    for (const slot of plan.inputs) buffers[slot] = this.bufferOf(leaves[slot]);
    for (const slot of plan.inputs) buffers[slot].references++;
    const scalars = plan.scalarPatches.map(({slot}) => {
      const number = (leaves[slot].host as NumericArray)[0];
      return leaves[slot].dtype === 'float32' ? floatBits(number) : number;
    });
    beforeAllocating?.();
    const readsForeign = this.runtime.sharesBuffers && padForeignInputs(this.runtime, plan, buffers);
    this.runtime.run(plan, buffers, scalars, AssertedRun.of(plan, leaves), this.runtime.isTimed ? lineage?.nodesIn(plan) : undefined);
    // The owner may write to its buffer as soon as the call returns.
    if (readsForeign) this.runtime.submitNow();
    this.tuner.noteRun(plan);
    this.plans.universals.noteCall();
    return buffers;
  }

  dispose(): void {
    if (this.endOfTask !== null) clearTimeout(this.endOfTask);
    this.fresh = [];
    this.plans.dispose();
    this.plans = new PlanCache(this.runtime);
    this.recipes.clear();
  }

  /** Only a packed value may be larger than a buffer. The ops that can read one that is split do so part by part. */
  private assertReadable({packed, size}: Value): void {
    if (packed?.parts.length !== 1) this.assertFits(size);
    else packed.parameters.forEach(parameter => this.assertReadable(parameter));
  }

  private pending(operation: Operation, inputs: readonly Value[], size: number, dtype: ValueDType): Value {
    // Inputs are made before their users.
    const read = inputs.some(input => input.packed !== null) ? inputs.map(input => this.unpacked(input)) : inputs;
    const value = new Value(size, dtype);
    value.operation = operation;
    value.inputs = read;
    value.kernel = this.kernel;
    if (this.origin !== null) value.nodes = this.origin.nodes;
    for (const input of read) input.users++;
    return value;
  }

  /** For a packed value, a new node that one reader may have. */
  private unpacked(value: Value): Value {
    const {packed, size, dtype} = value;
    return packed === null ? value : this.pending(packed.operation, packed.sources, size, dtype);
  }

  private unpackedBuffer(value: Value): DeviceBuffer {
    const elements = this.unpacked(value);
    this.hold(elements);
    const error = this.tryToQueue(new Snapshot([elements], true));
    const buffer = elements.buffer ?? DeviceBuffer.failed(`a weight could not be unpacked: ${error?.message}`);
    elements.buffer = null;
    this.release(elements);
    return buffer;
  }

  /** The product that ends an attention is still to come, and a batch should not be cut before it. */
  private get isInsideAttention(): boolean {
    return this.lastSoftmax?.operation != null && this.lastSoftmax.users === 0;
  }

  private get bytesOfRecipes(): number {
    let bytes = 0;
    for (const value of this.recipes) bytes += value.holders > 0 ? value.size * 4 : 0;
    return bytes;
  }

  /** The scores of an attention may be larger than any buffer, and so may what is made of them, because it stores none of those. */
  private mayStayUnstored(operation: Operation, size: number): boolean {
    if (size > MAX_ELEMENTS || operation.kind === 'program') return false;
    if (isMeaning(operation, 'matMul')) return operation.attrs.depth >= SMALLEST_HEAD && operation.attrs.depth <= LARGEST_HEAD;
    const scores = this.unstoredScores;
    return scores?.operation != null && scores.size === size && (operation.kind !== 'meaning' || operation.name === 'softmax');
  }

  private flushAtEndOfTask(): void {
    this.endOfTask = null;
    this.computeAll();
    this.runtime.submitWhenCompiled();
  }

  private compute(wanted: readonly Value[]): void {
    const targets = this.unstoredScores === null ? wanted : wanted.filter(value => this.fits(value.size));
    if (targets.length > 0) {
      const snapshot = new Snapshot(targets);
      // Planned one by one, only what is at fault fails, along with what depends on it.
      if (this.tryToQueue(snapshot) !== null) snapshot.values.forEach(value => this.computeAlone(value));
    }
    this.fresh = [];
    this.freshBeforeKernel = this.freshPrograms = 0;
    this.readsForeignBuffer = false;
  }

  private computeAlone(value: Value): void {
    const error = value.operation === null || unpacks(value.operation) ? null : this.tryToQueue(new Snapshot([value]));
    if (error === null) return;
    value.buffer = DeviceBuffer.failed(`${value.kernel} could not be planned: ${error.message}`);
    this.detach(value).forEach(input => this.discard(input));
  }

  /** Returns why there is no plan, if there is none. */
  private tryToQueue(snapshot: Snapshot): Error|null {
    let plan: Plan;
    try {
      plan = this.plans.planFor(snapshot);
    } catch (error) {
      return error as Error;
    }
    this.listObservers.forEach(observer => observer(snapshot.describe()));
    const {values} = snapshot;
    // Letting go of the inputs first frees each dead leaf at its last use, for the steps after it.
    const buffers = this.run(plan, values, this.runtime.isTimed ? Lineage.of(values) : null, () => {
      for (const slot of plan.outputs) values[slot].holders++;
      for (const slot of plan.outputs) this.detach(values[slot]).forEach(input => this.discard(input));
    });
    for (const slot of plan.outputs) values[slot].takeBuffer(buffers[slot]);
    for (const slot of plan.outputs) this.release(values[slot]);
    return null;
  }
}

/** An empty value has no node, and a shader cannot index a larger one. */
export function isCountable(size: number): boolean {
  return size > 0 && size <= MAX_ELEMENTS;
}

function deviceArray(values: NumericArray, dtype: ValueDType): Float32Array|Int32Array {
  const Type = dtype === 'float32' ? Float32Array : Int32Array;
  // Dawn's writeBuffer rejects views of a SharedArrayBuffer.
  const isShared = values.buffer[Symbol.toStringTag] === 'SharedArrayBuffer';
  return values instanceof Type && !isShared ? values : new Type(values);
}

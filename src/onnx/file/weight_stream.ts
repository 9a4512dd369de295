/**
 * Takes the bytes of tensors as a model's files are read. A file may name its graph's outputs only after its weights, so large ones
 * go to the GPU as they are, before anything is known of their use. Whatever the lowering makes of them is then computed there.
 */
import {backend as activeBackend, keep, type KernelBackend, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from '../../api';
import {writeWeight} from '../../loader_kernels';
import {check, within} from '../errors';
import type {Enter} from '../running/execution';
import {joinedTensor, packedTensor, unfilledTensor} from '../values/packed';
import {Cursor, NO_BYTES, type OpenFile, StartedAgain} from './open_file';
import {
  canStream, declaredBytes, declaredShape, packedBytesOf, packedFormatOf, type StreamedProto, streamedTensorOf,
} from './tensor_data';

/** A tensor of up to this size keeps a copy on the host, with which it outlasts the device. */
export const MOST_SMALL_BYTES = 2 ** 16;
/** The first large weights stay on the host. They are read while the device starts, and sent while the shaders compile. */
const MOST_KEPT_BYTES = 24 * 2 ** 20;
/** The driver holds what the GPU has not taken yet. That is at most two such batches. */
const BATCH_BYTES = 8 * 2 ** 20;
/** Of parts that were joined, and that the GPU still holds. */
const MOST_SPENT_BYTES = 32 * 2 ** 20;

/** Takes a tensor's bytes in their order. It is done with them once its result is awaited. */
export type Sink = (bytes: Uint8Array) => Promise<void>|void;
export type SinkFor = (proto: StreamedProto, length: number) => Promise<Sink>;
type Reader<Result> = (cursor: Cursor, sinkFor: SinkFor) => Promise<Result>;

/** The result has the rows of its parts side by side. */
export interface Join {
  readonly result: StreamedProto;
  readonly parts: readonly StreamedProto[];
  readonly rows: number;
}

interface Target {
  readonly enter: Enter;
  readonly backend: WebGPUCustomBackend;
  readonly runtime: WebGPUCustomBackend['graph']['runtime'];
}

/** Whether these bytes of a tensor may go to the GPU as they are read. */
export function goesToGpu(proto: StreamedProto, length: number): boolean {
  return length > MOST_SMALL_BYTES && !proto.isForHost && canStream(proto, length);
}

export function sinkInto(array: Uint8Array): Sink {
  let filled = 0;
  return bytes => array.set(bytes, (filled += bytes.length) - bytes.length);
}

/** The GPU takes whole words, and a piece of a file may end inside one. The last word is filled up with zeros. */
function inWords(length: number, write: (offset: number, words: Uint8Array) => void): (bytes: Uint8Array) => void {
  const word = new Uint8Array(4);
  let offset = 0;
  return bytes => {
    for (let rest = bytes; rest.length > 0;) {
      const inWord = offset % 4;
      const isPartial = inWord > 0 || rest.length < 4;
      const piece = rest.subarray(0, isPartial ? 4 - inWord : rest.length - rest.length % 4);
      if (isPartial) word.fill(0, inWord).set(piece, inWord);
      if (!isPartial || inWord + piece.length === 4 || offset + piece.length === length) write(offset - inWord, isPartial ? word : piece);
      offset += piece.length;
      rest = rest.subarray(piece.length);
    }
  };
}

export class WeightStream {
  private readonly tensors = new Set<Tensor>();
  private readonly files = new Set<OpenFile>();
  /** Null until a weight needs one, and on other backends. */
  private target: Target|null = null;
  private keptBytes = 0;
  private batchBytes = 0;
  private lastBatch = Promise.resolve();
  private isDisposed = false;

  constructor(private readonly entered: () => Promise<Enter>) {}

  /** Calls `work` again if the file starts again. The file stays open. */
  async readAndKeep<Result>(file: OpenFile, work: Reader<Result>): Promise<Result> {
    this.files.add(file);
    for (;;) {
      this.assertOpen();
      const made: Tensor[] = [];
      try {
        return await work(new Cursor(file), (proto, length) => this.sinkFor(proto, length, made));
      } catch (error) {
        if (!(error instanceof StartedAgain)) throw error;
        made.forEach(this.free);
      }
    }
  }

  read<Result>(file: OpenFile, work: Reader<Result>): Promise<Result> {
    return this.readAndKeep(file, work).finally(() => this.close(file));
  }

  close(file: OpenFile): void {
    if (this.files.delete(file)) file.close();
  }

  /** To follow `findTarget`. While `work` runs, those of these tensors that have no data yet have some that is made up. Then it ends. */
  withStandIns<Result>(protos: readonly StreamedProto[], work: () => Result): Result {
    const empty = protos.filter(({rawData, streamed}) => rawData.length === 0 && streamed === undefined);
    const zeros = new Uint8Array(MOST_SMALL_BYTES);
    try {
      for (const proto of empty) {
        const length = declaredBytes(proto);
        if (goesToGpu(proto, length)) this.reserve(proto, this.target as Target);
        else proto.rawData = zeros.subarray(0, length);
      }
      return work();
    } finally {
      for (const proto of empty) Object.assign(proto, {rawData: NO_BYTES, streamed: undefined});
      this.dispose();
    }
  }

  /** Null on other backends. */
  async findTarget(): Promise<Target|null> {
    const enter = await this.entered();
    const backend = enter(activeBackend);
    this.assertOn(backend);
    return this.target ??= backend instanceof WebGPUCustomBackend ? {enter, backend, runtime: backend.graph.runtime} : null;
  }

  /** Throws unless the weights so far are on this backend, and whole. */
  assertOn(backend: KernelBackend): void {
    check(this.target === null || this.target.backend === backend, () => 'another backend became the active one while it loaded');
    this.target?.runtime.lifetime.throwIfEnded();
  }

  /** Makes the results, and frees each part that is not among the `needed` initializers. */
  join(joins: readonly Join[], needed: ReadonlySet<StreamedProto>): void {
    const lastJoins = new Map(joins.flatMap(join => join.parts.map(part => [streamedTensorOf(part), join] as const)));
    for (const proto of needed) lastJoins.delete(streamedTensorOf(proto));
    let spentBytes = 0;
    for (const join of joins) {
      const [{result, parts, rows}, {enter, backend, runtime}] = [join, this.target as Target];
      const format = packedFormatOf(result);
      const tensorOf = (part: StreamedProto): Tensor =>
          streamedTensorOf(part) ?? packedTensor(packedBytesOf(part), format, declaredShape(part)) as Tensor;
      this.own(result, enter(() => keep(tidy(() => joinedTensor(parts.map(tensorOf), rows, format, declaredShape(result))))));
      for (const part of parts) {
        const tensor = streamedTensorOf(part);
        if (tensor === undefined || lastJoins.get(tensor) !== join) continue;
        this.free(tensor);
        spentBytes += declaredBytes(part);
      }
      if (spentBytes < MOST_SPENT_BYTES) continue;
      backend.flush();
      runtime.pool.makeRoom();
      spentBytes = 0;
    }
  }

  /** Ends what is still being read. A weight lives on in the values that were made of it. */
  dispose(): void {
    this.isDisposed = true;
    this.tensors.forEach(this.free);
    for (const file of this.files) file.close();
    this.files.clear();
  }

  private assertOpen(): void {
    check(!this.isDisposed, () => 'the load has ended');
  }

  private own(proto: StreamedProto, tensor: Tensor): void {
    this.tensors.add(tensor);
    proto.streamed = {tensor, dataType: proto.dataType, bytes: declaredBytes(proto)};
  }

  private readonly free = (tensor: Tensor): void => {
    if (this.tensors.delete(tensor)) tensor.dispose();
  };

  private reserve(proto: StreamedProto, {enter}: Target): Tensor {
    const tensor = within(`tensor '${proto.name}'`, () => enter(() => keep(unfilledTensor(packedFormatOf(proto), declaredShape(proto)))));
    proto.rawData = NO_BYTES;
    this.own(proto, tensor);
    return tensor;
  }

  private async sinkFor(proto: StreamedProto, length: number, made: Tensor[]): Promise<Sink> {
    const isLarge = goesToGpu(proto, length);
    const target = isLarge && this.keptBytes + length > MOST_KEPT_BYTES ? await this.findTarget() : null;
    this.assertOpen();
    if (target === null) {
      if (isLarge) this.keptBytes += length;
      return sinkInto(proto.rawData = within(`tensor '${proto.name}'`, () => new Uint8Array(length)));
    }
    const {backend, runtime} = target;
    const tensor = this.reserve(proto, target);
    made.push(tensor);
    const {value} = backend.operandOf(tensor);
    const write = inWords(length, (offset, words) => writeWeight(backend.graph, value, offset, words));
    return async bytes => {
      // The buffer may be another tensor's by now.
      this.assertOpen();
      write(bytes);
      if ((this.batchBytes += bytes.length) < BATCH_BYTES) return;
      const earlier = this.lastBatch;
      [this.batchBytes, this.lastBatch] = [0, runtime.finished()];
      // The next batch reports a lost device, or else `assertOn` does.
      this.lastBatch.catch(() => undefined);
      await earlier;
    };
  }
}

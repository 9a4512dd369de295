/** A session on the fallback. It takes and gives this package's tensors, wherever they are asked to be. */
import type {InferenceSession, InferenceSessionHandler, SessionHandler, Tensor} from 'onnxruntime-common';
import {check, inContext, messageOf, shapeText} from '../../onnx/errors';
import {KEPT_LOGITS, trimmableLogitsIn} from '../../onnx/prefill/last_logits';
import type {SessionEngine} from '../api';
import type {Engine} from '../engine';
import {type Creation, Inspector} from '../inspect/inspector';
import {locationAskedFor} from '../options';
import {GPU_TYPES} from '../resident';
import {tensorOnHost} from '../tensor';
import {withDataInside} from './external_tensors';
import {declaredMetadata} from './metadata';
import type {WholeModel} from './model_files';
import {Runtime} from './runtime';
import {bytesOf, hostCopiesOf, onDevice, wordAligned} from './tensors';

type Options = InferenceSession.SessionOptions;

interface Request {
  readonly fallback: () => Promise<object>;
  /** The error with which this engine refused. */
  readonly refusal: unknown;
  readonly creation: Creation;
  readonly addNumLogitsToKeep: boolean;
  /** Its device holds the caller's GPUBuffers. Null if the machine has none. */
  readonly engine: Engine|null;
}

const CANNOT_RUN = 'Cannot run the session';
/** The fallback has another device, if any, so its tensors are all on the host. */
const WITHHELD_OPTIONS = ['executionProviders', 'preferredOutputLocation', 'enableGraphCapture', 'externalData', 'onProgress'];
/** From onnxruntime-web 1.19 on, every build takes `externalData`, and passes over a provider that does not start. */
const RECENT_MINOR = 19;

/** Every onnxruntime has 'cpu'. A caller who asked for WebGPU keeps it, in a browser that has it. */
function providersOn(runtime: Runtime, {creation: {options: {executionProviders = []}}, engine}: Request): string[] {
  const isAsked = executionProviders.some(provider => (typeof provider === 'string' ? provider : provider.name) === 'webgpu');
  const isThere = engine !== null && globalThis.navigator?.gpu != null && runtime.isWebFrom(RECENT_MINOR);
  return isAsked && isThere ? ['webgpu', 'cpu'] : ['cpu'];
}

function createOn(runtime: Runtime, {bytes, externalData, path}: WholeModel, request: Request): Promise<InferenceSession> {
  const {InferenceSession: factory} = runtime.module;
  const given = request.creation.options;
  const passed = Object.entries(given).filter(([name]) => !WITHHELD_OPTIONS.includes(name));
  // onnxruntime-web writes its defaults into `extra`.
  const extra = given.extra && {extra: structuredClone(given.extra)};
  const options: Options = {...Object.fromEntries(passed), ...extra, executionProviders: providersOn(runtime, request)};
  runtime.takeSettings();
  if (externalData.size === 0) return factory.create(bytes, options);
  if (runtime.isWebFrom(RECENT_MINOR)) {
    return factory.create(bytes, {...options, externalData: [...externalData].map(([location, data]) => ({path: location, data}))});
  }
  // One file holds at most 2 GB.
  return runtime.isForNode && path !== null ? factory.create(path, options) : factory.create(withDataInside(bytes, externalData), options);
}

/** As the input `num_logits_to_keep` that this engine adds to a decoder. */
function lastPositions(logits: Tensor, count: number): Tensor {
  const {type, dims: [batch, positions, width]} = logits;
  if (count <= 0 || count >= positions) return logits;
  const all = logits.data as Float32Array;
  const kept = all.slice(0, batch * count * width);
  for (let end = 1; end <= batch; end++) {
    kept.set(all.subarray((end * positions - count) * width, end * positions * width), (end - 1) * count * width);
  }
  return tensorOnHost(type, kept, [batch, count, width]);
}

export class FallbackSession implements InferenceSessionHandler {
  readonly identity: SessionEngine;
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly inspector: Inspector;
  private readonly engine: Engine|null;
  private readonly places: Options;
  /** It then takes `num_logits_to_keep` without listing it, so callers work whether they feed it or not. */
  private readonly trimsLogits: boolean;
  private isReleased = false;

  private constructor(
      private readonly runtime: Runtime, private readonly session: InferenceSession, {file}: WholeModel, request: Request) {
    const {refusal, creation, engine, addNumLogitsToKeep} = request;
    const {options} = creation;
    this.identity = Object.freeze({name: 'fallback', reason: messageOf(refusal)});
    [this.inputNames, this.outputNames] = [session.inputNames, session.outputNames];
    this.inputMetadata = session.inputMetadata ?? declaredMetadata(this.inputNames, file?.graph.input, options);
    this.outputMetadata = session.outputMetadata ?? declaredMetadata(this.outputNames, file?.graph.output, options);
    this.engine = engine;
    this.places = {preferredOutputLocation: options.preferredOutputLocation};
    this.trimsLogits = addNumLogitsToKeep && file !== null && trimmableLogitsIn(file.graph) !== null;
    this.inspector = new Inspector(this, messageOf(refusal), creation);
  }

  static async create(model: WholeModel, request: Request): Promise<FallbackSession> {
    const runtime = await Runtime.of(request.fallback);
    return new FallbackSession(runtime, await runtime.inTurn(() => createOn(runtime, model, request)), model, request);
  }

  run(feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType, options: InferenceSession.RunOptions):
      Promise<SessionHandler.ReturnType> {
    return this.inspector.around(() => this.runNow(feeds, fetches, options));
  }

  async dispose(): Promise<void> {
    if (this.isReleased) return;
    this.isReleased = true;
    this.inspector.release();
    // Before 1.15 only the handler could be released.
    const {release, handler} = this.session as Partial<InferenceSession>&{handler?: InferenceSessionHandler};
    await this.runtime.inTurn(async () => release === undefined ? handler?.dispose() : this.session.release());
  }

  startProfiling(): void {
    this.session.startProfiling();
  }

  endProfiling(): void {
    this.session.endProfiling();
  }

  private async runNow(
      feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType,
      options: InferenceSession.RunOptions): Promise<SessionHandler.ReturnType> {
    check(!this.isReleased, () => `${CANNOT_RUN}: it is released`);
    check(!options.terminate, () => `${CANNOT_RUN}: the option terminate is set`);
    const copying = hostCopiesOf(feeds, this.engine);
    // Its failure is told in its turn.
    copying.catch(() => undefined);
    const names = this.outputNames.filter(name => Object.hasOwn(fetches, name));
    const results = await this.runtime.inTurn(async () => this.runOnHost(await copying, names, options));
    return Object.fromEntries(names.map((name, i) => [name, this.deliver(name, results[i], fetches[name])]));
  }

  private async runOnHost(feeds: Record<string, Tensor>, names: string[], options: InferenceSession.RunOptions): Promise<Tensor[]> {
    const kept = this.trimsLogits ? Number(feeds[KEPT_LOGITS]?.data[0] ?? 0) : 0;
    const passed = Object.entries(feeds).filter(([name]) => !this.trimsLogits || name !== KEPT_LOGITS);
    try {
      const results = await this.session.run(Object.fromEntries(passed.map(([name, feed]) => [name, this.theirs(feed)])), names, options);
      return names.map(name => {
        const {type, data, dims} = results[name];
        const result = tensorOnHost(type, data, dims);
        return name === 'logits' ? lastPositions(result, kept) : result;
      });
    } catch (error) {
      throw inContext(`${CANNOT_RUN} on the fallback`, error);
    }
  }

  private theirs({type, data, dims, size}: Tensor): Tensor {
    if (type !== 'float16') return new this.runtime.module.Tensor(type, data, dims);
    // The constructors of different versions want different arrays for it, and all their sessions take its bits.
    return {type, data: new Uint16Array((data as Uint16Array).buffer, 0, size), dims, size, location: 'cpu'} as Tensor;
  }

  private deliver(name: string, result: Tensor, target: Tensor|null): Tensor {
    const {engine} = this;
    const {type, dims, data} = result;
    if (target === null) {
      const staysOnDevice = engine !== null && locationAskedFor(name, this.places) === 'gpu-buffer' && GPU_TYPES.has(type);
      return staysOnDevice ? onDevice(engine, result) : result;
    }
    check(target.type === type && target.dims.join() === dims.join(), () =>
        `${CANNOT_RUN}: the tensor for the output '${name}' must be ${type} of the shape ${shapeText(dims)}`);
    if (target.location === 'gpu-buffer') {
      const [buffer, words] = [target.gpuBuffer as GPUBuffer, wordAligned(data)];
      check(engine !== null && buffer.size >= words.length && (buffer.usage & GPUBufferUsage.COPY_DST) !== 0, () =>
          `${CANNOT_RUN}: the GPUBuffer for the output '${name}' needs ${words.length} bytes and the usage COPY_DST`);
      engine.backend.queue.writeBuffer(buffer, 0, words);
    } else if (type === 'string') {
      Object.assign(target.data, data);
    } else {
      bytesOf(target.data).set(bytesOf(data));
    }
    return target;
  }
}

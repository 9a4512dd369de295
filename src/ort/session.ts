/** What onnxruntime-common's InferenceSession hands its work to. */
import {clone, type Tensor, util} from '@tensorflow/tfjs-core';
import type {GraphProto} from 'onnx-buf';
import type {InferenceSession, InferenceSessionHandler, SessionHandler, Tensor as OrtTensor} from 'onnxruntime-common';
import {check, inContext, shapeText, someOf, within} from '../onnx/errors';
import {FLOAT16} from '../onnx/file/element_types';
import {type FileAccess, load} from '../onnx/load';
import type {OnnxModel} from '../onnx/model';
import {KEPT_LOGITS} from '../onnx/prefill/last_logits';
import type {Pieces} from '../onnx/prefill/pieces';
import {packed, wordsFor} from './buffers';
import {cacheNamesAmong, Caches} from './caches';
import {Contents} from './contents';
import {type Engine, engineOn} from './engine';
import type {Settings} from './env';
import {suggestFallback} from './fallback/advice';
import {type LateFeed, type Port, prepareHalfFeeds, sizeOnHost, tensorFor} from './feeds';
import {type Creation, Inspector} from './inspect/inspector';
import {checkOptions, deviceIn, externalDataIn, type Place, placeOf, portOf} from './options';
import {prepareHalves, read} from './reading';
import {BufferTensor, CacheTensor, residentBehind, type ResidentTensor} from './resident';
import {isCopyOfFields, tensorOnHost} from './tensor';

const CANNOT_CREATE = 'Cannot create the session';

type Output = Port&{readonly place: Place};

/**
 * onnxruntime takes any shape for an input that is declared as a scalar, and vad-web relies on that. A decoder's one scalar keeps its
 * rank, without which its shaders could not be compiled as it loads.
 */
function freeScalars({input}: GraphProto): void {
  for (const {type} of input.filter(({name}) => name !== KEPT_LOGITS)) {
    if (type?.value.case === 'tensorType' && type.value.value.shape?.dim.length === 0) type.value.value.shape = undefined;
  }
}

function prepareConversions(engine: Engine, {inputs, outputs}: OnnxModel['declared']): Promise<unknown> {
  const [takesHalves, givesHalves] = [inputs, outputs].map(list => list.some(({type}) => type === FLOAT16));
  return Promise.all([takesHalves && prepareHalfFeeds(engine), givesHalves && prepareHalves(engine)]);
}

export class Session implements InferenceSessionHandler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly inspector: Inspector;
  private readonly inputs: ReadonlyMap<string, Port>;
  private readonly outputs: ReadonlyMap<string, Output>;
  private readonly caches = new Caches();
  private isReleased = false;

  private constructor(
      readonly engine: Engine, private readonly model: OnnxModel, creation: Creation, private readonly hasFallback: boolean) {
    const {options} = creation;
    const [inputs, outputs] = [model.declared.inputs, model.declared.outputs].map(list => list.map(each => portOf(each, options)));
    [this.inputMetadata, this.outputMetadata] = [inputs, outputs].map(ports => ports.map(({metadata}) => metadata));
    [this.inputNames, this.outputNames] = [inputs, outputs].map(ports => ports.map(({metadata}) => metadata.name));
    const cacheNames = cacheNamesAmong(this.inputNames, this.outputNames);
    this.inputs = new Map(this.inputNames.map((name, i) => [name, inputs[i]]));
    this.outputs =
        new Map(this.outputNames.map((name, i) => [name, {...outputs[i], place: placeOf(outputs[i], cacheNames.has(name), options)}]));
    this.inspector = new Inspector(this, {engine, model}, creation);
  }

  static async create(access: FileAccess, creation: Creation, {fallback, addNumLogitsToKeep}: Settings): Promise<Session> {
    const {source, options} = creation;
    within(CANNOT_CREATE, () => checkOptions(options));
    const externalData = within(CANNOT_CREATE, () => externalDataIn(options));
    const starting = engineOn(deviceIn(options)).catch(error => {
      throw inContext(CANNOT_CREATE, error);
    });
    // The file is fetched and decoded while the device starts. Bytes would be decoded before a browser had sent off the request.
    if (typeof source !== 'string') await Promise.race([starting.catch(() => undefined), new Promise(resolve => setTimeout(resolve))]);
    const entering = starting.then(({enter}) => enter);
    const {onProgress} = options;
    const whileCompiling = async (declared: OnnxModel['declared']): Promise<unknown> => prepareConversions(await starting, declared);
    const loading = load(access, source, {externalData, entering, adjust: freeScalars, whileCompiling, addNumLogitsToKeep, onProgress});
    const [engine, model] = await Promise.all([starting, loading, entering]);
    try {
      return new Session(engine, model, creation, fallback != null);
    } catch (error) {
      engine.enter(() => model.dispose());
      throw inContext(CANNOT_CREATE, error);
    }
  }

  run(feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType, options: InferenceSession.RunOptions):
      Promise<SessionHandler.ReturnType> {
    return this.inspector.around(() => this.runNow(feeds, fetches, options));
  }

  async dispose(): Promise<void> {
    this.isReleased = true;
    this.caches.forget();
    this.engine.enter(() => this.model.dispose());
    this.inspector.release();
  }

  startProfiling(): void {
    this.inspector.startProfiling();
  }

  endProfiling(): void {
    this.inspector.endProfiling();
  }

  private async runNow(
      feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType,
      {terminate}: InferenceSession.RunOptions): Promise<SessionHandler.ReturnType> {
    check(!this.isReleased, () => 'Cannot run the session: it is released');
    check(!terminate, () => 'Cannot run the session: the option terminate is set');
    const results = await this.execute(feeds, name => {
      const target = Object.hasOwn(fetches, name) ? fetches[name] : undefined;
      return target === null ? this.outputs.get(name)?.place === 'cpu' : target?.location !== 'gpu-buffer';
    }).catch(error => this.hasFallback ? Promise.reject(error) : suggestFallback(error));
    const copiesFields = Object.values(feeds).some(isCopyOfFields);
    const delivered = Object.create(null) as SessionHandler.ReturnType;
    const [deliveries, residents, caches]: [Promise<unknown>[], ResidentTensor[], ResidentTensor[]] = [[], [], []];
    for (const [name, {type, place}] of this.outputs) {
      const target = Object.hasOwn(fetches, name) ? fetches[name] : undefined;
      // A merged decoder gives empty caches of its encoder with each token, and transformers.js drops them undisposed.
      if (target === null && (place === 'gpu-buffer' || (place === 'cache' && (results[name] as Tensor).size > 0))) {
        const [contents, dims] = [new Contents(this.engine, results[name] as Tensor, type), results[name].shape.slice()];
        const resident = place === 'cache' ? new CacheTensor(contents, dims, copiesFields) : new BufferTensor(contents, dims);
        delivered[name] = resident as unknown as OrtTensor;
        residents.push(resident);
        if (place === 'cache') caches.push(resident);
        continue;
      }
      if (target !== undefined) {
        // This keeps the order of the keys.
        delivered[name] = target as OrtTensor;
        deliveries.push(this.deliver(name, results[name], target).then(tensor => delivered[name] = tensor));
      }
      // Before the reads are sent, so that what nobody fetches is not computed.
      results[name].dispose();
    }
    if (caches.length > 0) deliveries.push(this.caches.update(Object.values(feeds).map(residentBehind), caches));
    if (this.isReleased) this.caches.forget();
    await Promise.all(deliveries).catch(error => {
      for (const resident of residents) resident.dispose();
      throw error;
    });
    return delivered;
  }

  /** `leavesGpu` holds for the outputs that are read, or not fetched at all. */
  private async execute(feeds: SessionHandler.FeedsType, leavesGpu: (name: string) => boolean): Promise<Record<string, Tensor|Pieces>> {
    const {engine, model} = this;
    const inputs = Object.create(null) as Record<string, Tensor>;
    const made: Tensor[] = [];
    const late: [string, LateFeed][] = [];
    const isForHost = engine.enter(() => model.suitsHost(input => sizeOnHost(feeds[input]))) && this.outputNames.every(leavesGpu);
    let name = '';
    try {
      engine.enter(() => {
        for (name of Object.keys(feeds)) {
          const port = this.inputs.get(name);
          check(port !== undefined, () => `the model has only ${someOf(this.inputNames.map(each => `'${each}'`))}`);
          const input = tensorFor(engine, feeds[name], port, made, isForHost);
          if (typeof input === 'function') late.push([name, input]);
          else inputs[name] = input;
        }
        // The caller may dispose its feeds as soon as it has the promise.
        if (late.length > 0) for (const each of Object.keys(inputs)) made.push(inputs[each] = clone(inputs[each]));
      });
      for (const [lateName, feed] of late) {
        name = lateName;
        made.push(inputs[name] = await feed());
      }
      // This does not throw. It rejects, with a context of its own.
      return engine.enter(() => isForHost ? model.executeOnHost(inputs) : model.executeToRead(inputs, leavesGpu));
    } catch (error) {
      throw inContext(`Cannot run the session: the input '${name}'`, error);
    } finally {
      for (const tensor of made) tensor.dispose();
    }
  }

  /** The caller may dispose `result` as soon as it has the promise. */
  private async deliver(name: string, result: Tensor|Pieces, target: OrtTensor|null): Promise<OrtTensor> {
    const {type, metadata} = this.outputs.get(name) as Output;
    check(target === null || (target.type === metadata.type && util.arraysEqual([...target.dims], result.shape)), () =>
        `Cannot run the session: the tensor for the output '${name}' must be ${metadata.type} of the shape ${shapeText(result.shape)}`);
    if (target?.location === 'gpu-buffer') {
      await this.copyInto(target.gpuBuffer as GPUBuffer, name, result as Tensor);
      return target;
    }
    const data = await read(this.engine, result, type, target?.data, `Cannot run the session: the output '${name}'`);
    return target ?? tensorOnHost(metadata.type, data, [...result.shape]);
  }

  private copyInto(target: GPUBuffer, name: string, result: Tensor): Promise<void> {
    const {engine} = this;
    const {type} = this.outputs.get(name) as Output;
    const bytes = wordsFor(type, result.size) * 4;
    check(target.size >= bytes && (target.usage & GPUBufferUsage.COPY_DST) !== 0, () =>
        `Cannot run the session: the GPUBuffer for the output '${name}' needs ${bytes} bytes and the usage COPY_DST`);
    const copy = engine.make(() => {
      const {buffer, tensorRef} = packed(engine, result, type).dataToGPU();
      const encoder = engine.backend.device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer as GPUBuffer, 0, target, 0, bytes);
      engine.backend.queue.submit([encoder.finish()]);
      return tensorRef;
    });
    // The application reads its buffer by itself, so a fault must be told now.
    const confirming = engine.backend.confirm(copy);
    copy.dispose();
    return confirming;
  }
}

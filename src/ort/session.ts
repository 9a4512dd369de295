/** What onnxruntime-common's InferenceSession hands its work to. */
import {clone, dispose, type Tensor, util} from '@tensorflow/tfjs-core';
import {type InferenceSession, type InferenceSessionHandler, type SessionHandler, Tensor as OrtTensor} from 'onnxruntime-common';
import {check, inContext, shapeText, someOf, within} from '../onnx/errors';
import {type FileAccess, load} from '../onnx/load';
import type {OnnxModel} from '../onnx/model';
import type {NumberArray} from '../onnx/value';
import {packed, wordsFor} from './buffers';
import {cacheNamesAmong, Caches} from './caches';
import {narrowed} from './elements';
import {type Engine, engineOn} from './engine';
import {type LateFeed, type Port, tensorFor} from './feeds';
import {checkOptions, deviceIn, externalDataIn, type Place, placeOf, portOf} from './options';
import {ResidentTensor} from './resident';

const CANNOT_CREATE = 'Cannot create the session';

type Output = Port&{readonly place: Place};

export class Session implements InferenceSessionHandler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  private readonly inputs: ReadonlyMap<string, Port>;
  private readonly outputs: ReadonlyMap<string, Output>;
  private readonly caches = new Caches();
  private isReleased = false;

  private constructor(private readonly engine: Engine, private readonly model: OnnxModel, options: InferenceSession.SessionOptions) {
    const [inputs, outputs] = [model.declared.inputs, model.declared.outputs].map(list => list.map(each => portOf(each, options)));
    [this.inputMetadata, this.outputMetadata] = [inputs, outputs].map(ports => ports.map(({metadata}) => metadata));
    [this.inputNames, this.outputNames] = [inputs, outputs].map(ports => ports.map(({metadata}) => metadata.name));
    const cacheNames = cacheNamesAmong(this.inputNames, this.outputNames);
    this.inputs = new Map(this.inputNames.map((name, i) => [name, inputs[i]]));
    this.outputs =
        new Map(this.outputNames.map((name, i) => [name, {...outputs[i], place: placeOf(outputs[i], cacheNames.has(name), options)}]));
  }

  static async create(access: FileAccess, source: string|Uint8Array, options: InferenceSession.SessionOptions): Promise<Session> {
    within(CANNOT_CREATE, () => checkOptions(options));
    const [engine, externalData] = await Promise.all([engineOn(deviceIn(options)), externalDataIn(options, access)]).catch(error => {
      throw inContext(CANNOT_CREATE, error);
    });
    const model = await load(access, source, {externalData, enter: engine.enter});
    try {
      return new Session(engine, model, options);
    } catch (error) {
      engine.enter(() => model.dispose());
      throw inContext(CANNOT_CREATE, error);
    }
  }

  async run(
      feeds: SessionHandler.FeedsType, fetches: SessionHandler.FetchesType,
      {terminate}: InferenceSession.RunOptions): Promise<SessionHandler.ReturnType> {
    check(!this.isReleased, () => 'Cannot run the session: it is released');
    check(!terminate, () => 'Cannot run the session: the option terminate is set');
    const results = await this.execute(feeds);
    const names = Object.keys(fetches);
    const delivering = names.map(name => this.deliver(name, results, fetches[name]));
    // Before the reads are sent, so that what nobody fetches is never computed.
    dispose(Object.values(results));
    const delivered = await Promise.all(delivering);
    const made = delivered.filter((_, i) => fetches[names[i]] === null && this.outputs.get(names[i])?.place === 'cache');
    if (made.length > 0) await this.caches.update(Object.values(feeds), made as unknown as ResidentTensor[]);
    return Object.fromEntries(names.map((name, i) => [name, delivered[i]]));
  }

  async dispose(): Promise<void> {
    this.isReleased = true;
    this.caches.forget();
    this.engine.enter(() => this.model.dispose());
  }

  startProfiling(): void {
    // There is no profile of onnxruntime's kind.
  }

  endProfiling(): void {
    // There is no profile of onnxruntime's kind.
  }

  private async execute(feeds: SessionHandler.FeedsType): Promise<Record<string, Tensor>> {
    const {engine} = this;
    const inputs = Object.create(null) as Record<string, Tensor>;
    const borrowed = new Set<Tensor>();
    const late: [string, LateFeed][] = [];
    const aboutInput = (name: string): string => `Cannot run the session: the input '${name}'`;
    try {
      engine.enter(() => {
        for (const name of Object.keys(feeds)) {
          const port = this.inputs.get(name);
          check(port !== undefined, () => `${aboutInput(name)} is none of ${someOf(this.inputNames.map(each => `'${each}'`))}`);
          const input = within(aboutInput(name), () => tensorFor(engine, feeds[name], port, borrowed));
          if (typeof input === 'function') late.push([name, input]);
          else inputs[name] = input;
        }
        // The caller may dispose its feeds as soon as it has the promise.
        if (late.length > 0) for (const [name, input] of Object.entries(inputs)) if (borrowed.has(input)) inputs[name] = clone(input);
      });
      for (const [name, feed] of late) inputs[name] = await feed().catch(error => Promise.reject(inContext(aboutInput(name), error)));
      return engine.enter(() => this.model.executeAsync(inputs));
    } finally {
      for (const input of Object.values(inputs)) if (!borrowed.has(input)) input.dispose();
    }
  }

  /** Takes what it needs of the output before it returns, and removes it from `results` if it keeps it. */
  private async deliver(name: string, results: Record<string, Tensor>, target: OrtTensor|null): Promise<OrtTensor> {
    const {type, metadata, place} = this.outputs.get(name) as Output;
    const result = results[name];
    if (target === null && place !== 'cpu') {
      Reflect.deleteProperty(results, name);
      return new ResidentTensor(this.engine, result, type, place === 'cache') as unknown as OrtTensor;
    }
    check(target === null || (target.type === metadata.type && util.arraysEqual([...target.dims], result.shape)), () =>
        `Cannot run the session: the tensor for the output '${name}' must be ${metadata.type} of the shape ${shapeText(result.shape)}`);
    if (target?.location === 'gpu-buffer') {
      this.copyInto(target.gpuBuffer as GPUBuffer, name, result);
      return target;
    }
    const data = narrowed(await this.engine.backend.read(result.dataId) as NumberArray, type);
    if (target === null) return new OrtTensor(metadata.type, data, [...result.shape]);
    const bytesOf = (array: unknown): Uint8Array => {
      const {buffer, byteOffset, byteLength} = array as ArrayBufferView;
      return new Uint8Array(buffer, byteOffset, byteLength);
    };
    bytesOf(target.data).set(bytesOf(data));
    return target;
  }

  private copyInto(target: GPUBuffer, name: string, result: Tensor): void {
    const {engine} = this;
    const {type} = this.outputs.get(name) as Output;
    const bytes = wordsFor(type, result.size) * 4;
    check(target.size >= bytes && (target.usage & GPUBufferUsage.COPY_DST) !== 0, () =>
        `Cannot run the session: the GPUBuffer for the output '${name}' needs ${bytes} bytes and the usage COPY_DST`);
    engine.make(() => {
      const {buffer, tensorRef} = packed(engine, result, type).dataToGPU();
      const encoder = engine.backend.device.createCommandEncoder();
      encoder.copyBufferToBuffer(buffer as GPUBuffer, 0, target, 0, bytes);
      engine.backend.queue.submit([encoder.finish()]);
      return tensorRef;
    }).dispose();
  }
}

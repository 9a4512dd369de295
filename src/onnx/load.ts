/** From a model's address or bytes to a model that runs. */
import {backend as activeBackend, ready} from '@tensorflow/tfjs-core';
import type {GraphProto} from 'onnx-buf';
import {WebGPUCustomBackend} from '../api';
import {Builder, type StartedModel} from './build';
import {DryLoad} from './dry_load';
import {check, inContext} from './errors';
import {decodeModel} from './file/decode';
import {
  type ExternalFiles, externalFilesOf, type OnFilled, readExternalFiles, readSkippedParts, skippedPartsOf, tensorsOf, totalBytes,
} from './file/external_data';
import {type Bytes, type OnBytes, openBytes, type OpenFile} from './file/open_file';
import {fillSparse} from './file/sparse';
import {decodeStream} from './file/stream_decoder';
import {WeightStream} from './file/weight_stream';
import {allNodesOf, neededInitializersOf, unfold} from './lowering/blocks';
import {signatureOf} from './lowering/signature';
import type {OnnxModel} from './model';
import {assertSupported} from './operators/index';
import {withKeptLogits} from './prefill/last_logits';
import {DIRECTLY, type Enter} from './running/execution';

export type OnnxSource = string|URL|Bytes;

export interface OnnxLoadOptions {
  /** Called with the share of the work that is done, from 0 to 1. */
  readonly onProgress?: (fraction: number) => void;
  /** The contents or addresses of the model's external files, by the paths that it names. Others are read from beside the model. */
  readonly externalData?: Readonly<Record<string, OnnxSource>>;
  /** Gives a decoder the input `num_logits_to_keep`, an int32 scalar: how many of the last positions get logits. 0 is all. */
  readonly addNumLogitsToKeep?: boolean;
  /** @internal Puts the model on a backend that is not the active one. Calls of its methods must be inside the result too. */
  readonly entering?: Promise<Enter>;
  /** @internal May change the graph before anything reads it. */
  readonly adjust?: (graph: GraphProto) => void;
  /** @internal Work of the caller's on this backend, which is done while the model's shaders compile. */
  readonly whileCompiling?: (declared: OnnxModel['declared']) => Promise<unknown>;
}

/** What differs between a browser and Node. */
export interface FileAccess {
  locate(address: string): URL;
  /** `model` is given for the files that it names beside itself. */
  open(url: URL, onBytes: OnBytes, model?: URL): Promise<OpenFile>;
}

/** Where the progress bar stands once the files are read, and once the shaders are compiled. */
export const DOWNLOAD_SHARE = 0.85;
const COMPILED_SHARE = 0.99;
/** A smaller file may be only the graph, so it leaves some of the progress bar to external weights. */
export const LEAST_BYTES_OF_WHOLE_MODEL = 8 * 2 ** 20;

export function isAddress(source: OnnxSource): source is string|URL {
  return typeof source === 'string' || source instanceof URL;
}

export function cannotLoad(source: OnnxSource): string {
  return `Cannot load the ONNX model${isAddress(source) ? ` at ${String(source).slice(0, 200)}` : ''}`;
}

/** It keeps the model's query string, which may hold a version or a token. */
export function urlBeside(model: URL|null, path: string): URL {
  check(model !== null && !/^(blob|data):/.test(model.protocol), () => 'the model has no folder, so give this file in externalData');
  return new URL(path.split('/').map(encodeURIComponent).join('/') + model.search, model);
}

async function disposingOnFailure(model: OnnxModel, work: () => Promise<unknown>): Promise<OnnxModel> {
  try {
    await work();
  } catch (error) {
    model.dispose();
    throw error;
  }
  return model;
}

class Loader {
  /** Downloads and compiles that are under way then report no more. */
  hasFailed = false;
  private progress = 0;
  private workOfCaller: Promise<unknown>|undefined;
  private readonly entered = (): Promise<Enter> => this.options.entering ?? ready().then(() => DIRECTLY);
  private readonly weights = new WeightStream(this.entered);

  constructor(private readonly access: FileAccess, private readonly url: URL|null, private readonly options: OnnxLoadOptions) {}

  async load(source: Bytes|URL): Promise<OnnxModel> {
    try {
      return await this.loadFrom(source);
    } finally {
      this.weights.dispose();
    }
  }

  private async loadFrom(source: Bytes|URL): Promise<OnnxModel> {
    const {weights, onBytesOfModel: onBytes} = this;
    this.options.onProgress?.(0);
    const contents = source instanceof URL ? await this.access.open(source, onBytes) : openBytes(source, onBytes);
    const file = contents instanceof Uint8Array ? decodeModel(contents) : await weights.readAndKeep(contents, decodeStream);
    this.options.adjust?.(file.graph);
    const unfolded = this.options.addNumLogitsToKeep ? withKeptLogits(unfold(file)) : unfold(file);
    const nodes = allNodesOf(unfolded.main);
    assertSupported(nodes, file.opset);
    const signature = signatureOf(file.graph);
    const initializers = neededInitializersOf(unfolded);
    const tensors = tensorsOf(initializers, nodes);
    const [skipped, external] = [skippedPartsOf(tensors), externalFilesOf(tensors)];
    const builderOf = (taken: WeightStream): Builder => new Builder(unfolded, file.producer, signature, taken);
    const unread = [skipped, ...external.values()].flat();
    const dryLoad = new DryLoad(nodes, unread, this.entered, builderOf, model => void this.callersWork(model));
    await dryLoad.during(async onFilled => {
      if (!(contents instanceof Uint8Array)) await readSkippedParts(contents, skipped, weights, onFilled);
      await this.readExternalData(external, onFilled);
    });
    fillSparse(initializers);
    const builder = builderOf(weights);
    const enter = await this.entered();
    const backend = enter(activeBackend);
    weights.assertOn(backend);
    // The pool has what the weights were before they were rearranged, and no call has a use for those sizes.
    const model = !(backend instanceof WebGPUCustomBackend) ? builder.onOtherBackend(enter) :
        await this.prepared(backend, builder.start(backend, enter)).finally(() => backend.graph.runtime.pool.makeRoom());
    return disposingOnFailure(model, () => Promise.resolve(this.report(1)));
  }

  private prepared(backend: WebGPUCustomBackend, {model, preparation, sent}: StartedModel): Promise<OnnxModel> {
    const start = this.progress;
    return disposingOnFailure(model, async () => {
      const {lifetime} = backend.graph.runtime;
      await Promise.all([
        backend.checkCompileCompletionAsync(), this.callersWork(model),
        sent.then(() => preparation.finish(fraction => this.report(start + (COMPILED_SHARE - start) * fraction))),
      ]);
      lifetime.throwIfEnded();
    });
  }

  /** It is started once, and its failure is told only where it is awaited. */
  private callersWork({declared}: OnnxModel): Promise<unknown>|undefined {
    this.workOfCaller ??= this.options.whileCompiling?.(declared);
    this.workOfCaller?.catch(() => undefined);
    return this.workOfCaller;
  }

  private report(fraction: number): void {
    if (fraction <= this.progress || this.hasFailed) return;
    try {
      this.options.onProgress?.(this.progress = fraction);
    } catch (error) {
      this.hasFailed = true;
      throw error;
    }
  }

  private readonly onBytesOfModel: OnBytes = (loaded, total) => {
    const expected = total >= loaded ? Math.max(total, LEAST_BYTES_OF_WHOLE_MODEL) : loaded + LEAST_BYTES_OF_WHOLE_MODEL;
    this.report(DOWNLOAD_SHARE * loaded / expected);
  };

  private readExternalData(files: ExternalFiles, onFilled: OnFilled): Promise<void> {
    const {url, progress: start} = this;
    const given = new Map(Object.entries(this.options.externalData ?? {}).map(([path, file]) => [path.replace(/^\.\//, ''), file]));
    const total = totalBytes([...files.values()].flat());
    let done = 0;
    return readExternalFiles(files, this.weights, onFilled, async (path, wanted) => {
      const source = given.get(path);
      let counted = 0;
      const onBytes: OnBytes = loaded => {
        done += Math.min(loaded, wanted) - counted;
        counted = Math.min(loaded, wanted);
        this.report(start + (DOWNLOAD_SHARE - start) * done / total);
      };
      if (source !== undefined && !isAddress(source)) return openBytes(source, onBytes);
      return source === undefined ? this.access.open(urlBeside(url, path), onBytes, url as URL) :
                                    this.access.open(this.access.locate(String(source)), onBytes);
    });
  }
}

export async function load(access: FileAccess, source: OnnxSource, options: OnnxLoadOptions = {}): Promise<OnnxModel> {
  let loader: Loader|null = null;
  try {
    const located = isAddress(source) ? access.locate(String(source)) : source;
    loader = new Loader(access, located instanceof URL ? located : null, options);
    return await loader.load(located);
  } catch (error) {
    if (loader !== null) loader.hasFailed = true;
    throw inContext(cannotLoad(source), error);
  }
}

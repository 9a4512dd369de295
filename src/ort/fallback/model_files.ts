/** A model's files, as this engine streams them and as the fallback needs them: whole, in memory. */
import type {InferenceSession} from 'onnxruntime-common';
import {check, inContext, within} from '../../onnx/errors';
import {decodeModel, isOrtFormat, type ModelFile, refuseStandIn} from '../../onnx/file/decode';
import {pathBesideModel} from '../../onnx/file/external_data';
import {type OnBytes, openBytes, type OpenFile} from '../../onnx/file/open_file';
import {
  cannotLoad, DOWNLOAD_SHARE, type FileAccess, isAddress, LEAST_BYTES_OF_WHOLE_MODEL, type OnnxSource, urlBeside,
} from '../../onnx/load';
import {externalDataIn} from '../options';
import {externalTensorsOf, placeOfData} from './external_tensors';
import {hold} from './held_bytes';
import {KeptFile} from './kept_file';

export interface WholeModel {
  readonly bytes: Uint8Array;
  /** Null for the .ort format. */
  readonly file: ModelFile|null;
  /** By the locations that the model names. */
  readonly externalData: ReadonlyMap<string, Uint8Array>;
  /** Where the model lies on disk with all its files beside it. Null otherwise. */
  readonly path: string|null;
}

type Held = URL|Blob|(() => Uint8Array);

function withoutDot(path: string): string {
  return path.replace(/^\.\//, '');
}

export class ModelFiles implements FileAccess {
  private readonly downloads = new Map<string, KeptFile>();
  private readonly model: Held;
  private readonly listed: ReadonlyMap<string, Held>;
  private isTaken = false;
  private taken: WholeModel|null = null;

  constructor(
      private readonly access: FileAccess, private readonly source: string|Uint8Array,
      private readonly options: InferenceSession.SessionOptions) {
    this.model = within(cannotLoad(source), () => this.held(source));
    this.listed = within('Cannot create the session', () =>
        new Map(Object.entries(externalDataIn(options)).map(([path, file]) => [withoutDot(path), this.held(file)])));
  }

  locate(address: string): URL {
    return this.access.locate(address);
  }

  /** For this engine's load, which may still be under way when the fallback takes over. */
  async open(url: URL, onBytes: OnBytes, model?: URL): Promise<OpenFile> {
    check(!this.isTaken, () => 'the fallback has taken over');
    if (url.protocol === 'file:' || this.downloads.has(url.href)) return this.access.open(url, onBytes, model);
    const file = await this.openKept(url, onBytes, model);
    this.downloads.set(url.href, file);
    return file;
  }

  /** Ends the downloads that nobody read to their end. */
  close(): void {
    this.isTaken = true;
    for (const file of this.downloads.values()) file.end();
  }

  /** A file that is missing, or is no model, gives the error that it gives on this engine. */
  async whole(): Promise<WholeModel> {
    // A download can be taken only once, and a fallback that failed is tried again.
    return this.taken ??= await this.readWhole();
  }

  private async readWhole(): Promise<WholeModel> {
    this.isTaken = true;
    try {
      const bytes = await this.read(this.model, (loaded, total) => this.report(loaded, Math.max(loaded, total)));
      const file = isOrtFormat(bytes) ? null : decodeModel(bytes);
      const {source, listed} = this;
      const isPath = this.model instanceof URL && this.model.protocol === 'file:' && !/^file:/i.test(source as string);
      const externalData = file === null ? new Map<string, Uint8Array>() : await this.externalDataOf(file, bytes.length);
      return {bytes, file, externalData, path: isPath && listed.size === 0 ? source as string : null};
    } catch (error) {
      throw inContext(cannotLoad(this.source), error);
    }
  }

  private held(source: OnnxSource): Held {
    if (isAddress(source)) return this.locate(String(source));
    return source instanceof Blob ? source : hold(openBytes(source, () => undefined) as Uint8Array);
  }

  private report(loaded: number, total: number): void {
    this.options.onProgress?.(DOWNLOAD_SHARE * loaded / Math.max(total, LEAST_BYTES_OF_WHOLE_MODEL));
  }

  private async externalDataOf(file: ModelFile, modelBytes: number): Promise<Map<string, Uint8Array>> {
    const ends = new Map<string, number>();
    for (const {location, offset, length = 0} of externalTensorsOf(file).map(placeOfData)) {
      ends.set(location, Math.max(ends.get(location) ?? 0, offset + length));
    }
    const total = [...ends.values()].reduce((sum, end) => sum + end, modelBytes);
    const url = this.model instanceof URL ? this.model : null;
    const files = new Map<string, Uint8Array>();
    let done = modelBytes;
    for (const [location, end] of ends) {
      try {
        const listed = this.listed.get(withoutDot(location));
        const bytes = await this.read(listed ?? urlBeside(url, pathBesideModel(location)),
            loaded => this.report(done + Math.min(loaded, end), total), listed === undefined ? url as URL : undefined);
        refuseStandIn(bytes);
        check(bytes.length >= end, () => `the file is truncated: it has ${bytes.length} bytes, and a tensor ends at ${end}`);
        files.set(location, bytes);
        done += end;
      } catch (error) {
        throw inContext(`external data '${location}'`, error);
      }
    }
    return files;
  }

  private async read(held: Held, onBytes: OnBytes, model?: URL): Promise<Uint8Array> {
    if (typeof held === 'function') return held();
    if (held instanceof Blob) return new Uint8Array(await held.arrayBuffer());
    const kept = await this.downloads.get(held.href)?.take(onBytes);
    return kept ?? await (await this.openKept(held, onBytes, model)).take(onBytes) as Uint8Array;
  }

  private async openKept(url: URL, onBytes: OnBytes, model?: URL): Promise<KeptFile> {
    const listener = {onBytes};
    return new KeptFile(await this.access.open(url, (loaded, total) => listener.onBytes(loaded, total), model), listener);
  }
}

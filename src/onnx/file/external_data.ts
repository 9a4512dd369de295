/** Fills in the tensors whose data is in other files, or was skipped in the model's own. */
import {type NodeProto, type TensorProto, TensorProto_DataLocation} from 'onnx-buf';
import {check, inContext, within} from '../errors';
import {refuseStandIn, SNIFFED_BYTES} from './decode';
import type {Contents, Cursor, OpenFile} from './open_file';
import type {Sink, SinkFor, WeightStream} from './weight_stream';
import {sparsePartsOf, standInFor} from './sparse';
import {declaredBytes, type StreamedProto} from './tensor_data';

export interface Part {
  readonly tensor: TensorProto;
  readonly offset: number;
  readonly length: number;
}

export type OnFilled = (tensor: TensorProto) => void;

/** By path, relative to the model's folder. */
export type ExternalFiles = ReadonlyMap<string, readonly Part[]>;

export function pathBesideModel(location: string): string {
  const segments = location.split(/[\\/]/).filter(segment => segment !== '.');
  const isBeside = segments.length > 0 && segments.every(segment => segment !== '' && segment !== '..' && !/[:\0]/.test(segment));
  check(isBeside, () => `its external data must be beside the model, and ${JSON.stringify(location)} is not`);
  return segments.join('/');
}

/** These initializers, the tensors in these nodes' attributes, and the parts of those that are sparse. */
export function tensorsOf(initializers: readonly TensorProto[], nodes: readonly NodeProto[]): TensorProto[] {
  const attributes = nodes.flatMap(node =>
      node.attribute.flatMap(({t, sparseTensor}) => t ?? (sparseTensor && standInFor(sparseTensor)) ?? []));
  const sparseParts: StreamedProto[] = [...initializers, ...attributes].flatMap(sparsePartsOf);
  for (const part of sparseParts) part.isForHost = true;
  // All calls of a function share its constants.
  return [...new Set([...initializers, ...attributes, ...sparseParts])];
}

function isExternal({dataLocation}: TensorProto): boolean {
  return dataLocation === TensorProto_DataLocation.EXTERNAL;
}

/** Protobuf lets a later field replace an earlier one. */
export function skippedPartsOf(tensors: readonly StreamedProto[]): Part[] {
  return tensors.flatMap(tensor => tensor.skipped && tensor.rawData.length === 0 && !isExternal(tensor) ? {tensor, ...tensor.skipped} : []);
}

export function externalFilesOf(tensors: readonly TensorProto[]): ExternalFiles {
  const files = new Map<string, Part[]>();
  for (const tensor of tensors.filter(isExternal)) {
    within(`tensor '${tensor.name}'`, () => {
      const entries = new Map(tensor.externalData.map(({key, value}) => [key, value]));
      const path = pathBesideModel(entries.get('location') ?? '');
      const offset = Number(entries.get('offset') ?? 0);
      const length = declaredBytes(tensor);
      check(Number.isSafeInteger(offset) && offset >= 0, () => `its external data has the offset ${entries.get('offset')}`);
      check(Number(entries.get('length') ?? length) === length, () =>
          `its declared size is ${length} bytes, but its external data has the length ${entries.get('length')}`);
      if (!files.has(path)) files.set(path, []);
      files.get(path)?.push({tensor, offset, length});
    });
  }
  return files;
}

export function assertHeld(parts: readonly Part[], size: number): void {
  for (const {tensor, offset, length} of parts) {
    check(offset + length <= size, () =>
        `the file is truncated: it has ${size} bytes, and tensor '${tensor.name}' ends at ${offset + length}`);
  }
}

function fillFromMemory(bytes: Uint8Array<ArrayBuffer>, parts: readonly Part[], onFilled: OnFilled): void {
  refuseStandIn(bytes);
  assertHeld(parts, bytes.length);
  for (const {tensor, offset, length} of parts) {
    tensor.rawData = bytes.subarray(offset, offset + length);
    onFilled(tensor);
  }
}

/** Parts may overlap, as tied weights do. Each piece of the file goes to all that it is in. */
async function fillFromFile(cursor: Cursor, sinkFor: SinkFor, parts: readonly Part[], onFilled: OnFilled): Promise<void> {
  refuseStandIn(await cursor.peek(SNIFFED_BYTES));
  assertHeld(parts, cursor.file.size ?? Infinity);
  const waiting = parts.filter(({length}) => length > 0).sort((a, b) => b.offset - a.offset);
  let open: {tensor: TensorProto, end: number, write: Sink}[] = [];
  while (open.length + waiting.length > 0) {
    if (open.length === 0) cursor.skip((waiting.at(-1) as Part).offset - cursor.position);
    while (waiting.at(-1)?.offset === cursor.position) {
      const {tensor, offset, length} = waiting.pop() as Part;
      open.push({tensor, end: offset + length, write: await sinkFor(tensor, length)});
    }
    const stop = open.reduce((first, {end}) => Math.min(first, end), waiting.at(-1)?.offset ?? Infinity);
    const piece = await cursor.next(stop - cursor.position);
    if (piece.length === 0) break;
    for (const {write} of open) await write(piece);
    for (const {tensor, end} of open) if (end === cursor.position) onFilled(tensor);
    open = open.filter(({end}) => end > cursor.position);
  }
  // A browser caches only a download that was read to its end.
  await cursor.file.read(Infinity);
  assertHeld(parts, cursor.file.size as number);
}

/** Closes the model's own file. */
export async function readSkippedParts(file: OpenFile, parts: readonly Part[], weights: WeightStream, onFilled: OnFilled): Promise<void> {
  if (parts.length > 0) await weights.read(file, (cursor, sinkFor) => fillFromFile(cursor, sinkFor, parts, onFilled));
  else weights.close(file);
}

/** Browsers refuse thousands of requests at once, and some models have a file for each tensor. */
const FILES_AT_A_TIME = 6;

/** `open` is told how many bytes of the file are wanted. */
export async function readExternalFiles(
    files: ExternalFiles, weights: WeightStream, onFilled: OnFilled,
    open: (path: string, bytes: number) => Promise<Contents>): Promise<void> {
  const waiting = [...files].reverse();
  await Promise.all(Array.from({length: FILES_AT_A_TIME}, async () => {
    for (let next = waiting.pop(); next !== undefined; next = waiting.pop()) {
      const [path, parts] = next;
      try {
        const file = await open(path, totalBytes(parts));
        if (file instanceof Uint8Array) fillFromMemory(file, parts, onFilled);
        else await weights.read(file, (cursor, sinkFor) => fillFromFile(cursor, sinkFor, parts, onFilled));
      } catch (error) {
        waiting.length = 0;
        throw inContext(`external data '${path}'`, error);
      }
    }
  }));
}

export function totalBytes(parts: readonly Part[]): number {
  return parts.reduce((sum, {length}) => sum + length, 0);
}

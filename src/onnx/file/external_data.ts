/** Fills in the tensors whose data is in other files. */
import {type NodeProto, type TensorProto, TensorProto_DataLocation} from 'onnx-buf';
import {check, inContext, within} from '../errors';
import {refuseStandIn, SNIFFED_BYTES} from './decode';
import type {OpenFile} from './open_file';
import {declaredBytes} from './tensor_data';

interface Part {
  readonly tensor: TensorProto;
  readonly offset: number;
  readonly length: number;
}

/** By path, relative to the model's folder. */
export type ExternalFiles = ReadonlyMap<string, readonly Part[]>;

function pathBesideModel(location: string): string {
  const segments = location.split(/[\\/]/).filter(segment => segment !== '.');
  const isBeside = segments.length > 0 && segments.every(segment => segment !== '' && segment !== '..' && !/[:\0]/.test(segment));
  check(isBeside, () => `its external data must be beside the model, and ${JSON.stringify(location)} is not`);
  return segments.join('/');
}

/** Those that the outputs and these nodes need. */
export function externalFilesOf(
    initializers: readonly TensorProto[], outputs: readonly string[], nodes: readonly NodeProto[]): ExternalFiles {
  const files = new Map<string, Part[]>();
  const read = new Set([...outputs, ...nodes.flatMap(({input}) => input)]);
  const tensors =
      [...initializers.filter(({name}) => read.has(name)), ...nodes.flatMap(node => node.attribute.flatMap(({t}) => t ?? []))];
  // All calls of a function share its constants.
  for (const tensor of new Set(tensors.filter(({dataLocation}) => dataLocation === TensorProto_DataLocation.EXTERNAL))) {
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

async function fillFrom(file: OpenFile, parts: readonly Part[]): Promise<void> {
  refuseStandIn(await file.read(0, SNIFFED_BYTES));
  for (const {tensor, offset, length} of parts) {
    check(offset + length <= file.size, () =>
        `the file is truncated: it has ${file.size} bytes, and tensor '${tensor.name}' ends at ${offset + length}`);
  }
  for (const {tensor, offset, length} of parts) tensor.rawData = await file.read(offset, length);
}

/** Browsers refuse thousands of requests at once, and some models have a file for each tensor. */
const FILES_AT_A_TIME = 6;

/** `open` is told how many bytes of the file are wanted. */
export async function readExternalFiles(files: ExternalFiles, open: (path: string, bytes: number) => Promise<OpenFile>): Promise<void> {
  const waiting = [...files].reverse();
  await Promise.all(Array.from({length: FILES_AT_A_TIME}, async () => {
    for (let next = waiting.pop(); next !== undefined; next = waiting.pop()) {
      const [path, parts] = next;
      try {
        await fillFrom(await open(path, totalBytes(parts)), parts);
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

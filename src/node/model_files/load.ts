/** Reads a TF.js model from disk. */
import {createReadStream} from 'node:fs';
import {readFile, realpath, stat} from 'node:fs/promises';
import {dirname, join} from 'node:path';
import {pathToFileURL} from 'node:url';
import {io, util} from '@tensorflow/tfjs-core';
import {check, someOf, within} from '../../onnx/errors';
import {isBeside} from '../beside';
import {jsonPathOf, pathOf} from './paths';

type Group = io.WeightsManifestConfig[number];

interface Shard {
  readonly path: string;
  readonly size: number;
}

const BYTES: Partial<Record<string, number>> = {bool: 1, uint8: 1, uint16: 2, float16: 2, float32: 4, int32: 4, complex64: 8};
const BYTES_OF_STRING_LENGTH = 4;
const BYTES_PER_READ = 2 ** 22;

async function readJson(path: string): Promise<io.ModelJSON> {
  const text = await readFile(path, 'utf8');
  const json = within('it is not JSON', () => JSON.parse(text) as io.ModelJSON|null);
  check(json?.modelTopology != null, () => 'it has no modelTopology, so it is not the JSON of a TF.js model');
  const groups = json.weightsManifest ?? [];
  check(Array.isArray(groups) && groups.every(group => Array.isArray(group?.paths) && Array.isArray(group.weights)), () =>
      'its weightsManifest must be a list of groups, each with paths and weights');
  return json;
}

/** A model from a stranger must not be able to read other files. The application's own options may lead anywhere. */
async function shardOf(name: string, jsonPath: string, {weightUrlConverter, weightPathPrefix}: io.LoadOptions): Promise<Shard> {
  const chosen = await weightUrlConverter?.(name) ?? (weightPathPrefix ? weightPathPrefix + name : null);
  const path = chosen === null ? join(dirname(jsonPath), name) : pathOf(chosen);
  const stats = await stat(path);
  check(stats.isFile(), () => `'${path}' is not a file`);
  check(chosen !== null || await isBeside(await realpath(path), pathToFileURL(jsonPath)), () =>
      `the weights in '${name}' are outside the model's folder. To allow that, pass the folder as weightPathPrefix`);
  return {path, size: stats.size};
}

/** Each string has its length before it, so that takes the data. */
function bytesNeeded({weights}: Group, data: Buffer): number {
  let end = 0;
  for (const {name, shape, dtype, quantization} of weights) {
    const [size, type] = [util.sizeFromShape(shape), quantization?.dtype ?? dtype];
    if (type === 'string') {
      for (let i = 0; i < size && end <= data.length; i++) {
        end += BYTES_OF_STRING_LENGTH + (end + BYTES_OF_STRING_LENGTH <= data.length ? data.readUInt32LE(end) : 0);
      }
    } else {
      const bytes = BYTES[type];
      check(bytes !== undefined, () => `the weight '${name}' has the unknown dtype '${type}'`);
      end += size * bytes;
    }
  }
  return end;
}

/** The manifest has no size for each shard, but a converter makes all but the last equally long. */
function describeMismatch(shards: readonly Shard[], needed: number, found: number): string {
  if (shards.length === 0) return 'its weightsManifest has weights with no file';
  const longest = Math.max(...shards.map(({size}) => size));
  const short = shards.slice(0, -1).filter(({size}) => size < longest);
  const suspects = found > needed ? shards : short.length > 0 ? short : shards.slice(-1);
  const fault = found > needed ? 'too long, or of another model' : 'too short';
  return `${someOf(suspects.map(({path}) => `'${path}'`))} ${suspects.length > 1 ? 'are' : 'is'} ${fault}: ` +
      `the weights need ${needed} bytes, and found ${found}`;
}

/** Into one buffer, which is all that older copies of core take. */
async function readWeights(groups: readonly Group[], jsonPath: string, options: io.LoadOptions): Promise<ArrayBuffer> {
  const shards = await Promise.all(groups.map(({paths}) => Promise.all(paths.map(name => shardOf(name, jsonPath, options)))));
  const data = Buffer.from(new ArrayBuffer(shards.flat().reduce((sum, {size}) => sum + size, 0)));
  let end = 0;
  for (const [i, group] of groups.entries()) {
    const start = end;
    for (const {path} of shards[i]) {
      for await (const piece of createReadStream(path, {highWaterMark: BYTES_PER_READ}) as AsyncIterable<Buffer>) {
        check(end + piece.length <= data.length, () => `'${path}' grew while it was read`);
        data.set(piece, end);
        end += piece.length;
        options.onProgress?.(end / data.length);
      }
    }
    // With a wrong length core would take each later weight from the wrong place.
    const needed = bytesNeeded(group, data.subarray(start, end));
    check(needed === end - start, () => describeMismatch(shards[i], needed, end - start));
  }
  return data.buffer;
}

export async function loadModel(address: string, options: io.LoadOptions): Promise<io.ModelArtifacts> {
  let jsonPath = address;
  try {
    jsonPath = jsonPathOf(pathOf(address));
    return await io.getModelArtifactsForJSON(await readJson(jsonPath), async groups =>
        [io.getWeightSpecs(groups), await readWeights(groups, jsonPath, options)]);
  } catch (cause) {
    const {code, path, message} = cause as NodeJS.ErrnoException;
    const missing = path === jsonPath ? 'it' : `'${path}'`;
    throw new Error(`Cannot load the model at '${jsonPath}': ${code === 'ENOENT' ? `${missing} does not exist` : message}`, {cause});
  }
}

/** Writes a TF.js model to disk, so that a failure leaves the one that was there. */
import {existsSync, renameSync, rmSync, statSync} from 'node:fs';
import {mkdir, mkdtemp, open, rm, writeFile} from 'node:fs/promises';
import {dirname, join} from 'node:path';
import {io} from '@tensorflow/tfjs-core';
import {check, inContext} from '../../onnx/errors';
import {jsonPathOf, pathOf, weightsNameFor} from './paths';

/** It is on the disk when this resolves, or a crash after the rename could leave an empty file. */
async function writeDurably(path: string, contents: string|AsyncIterable<Uint8Array>): Promise<void> {
  const file = await open(path, 'w');
  try {
    await writeFile(file, contents);
    await file.sync();
  } finally {
    await file.close();
  }
}

/** A GraphModel that was loaded with `streamWeights` has only a way to fetch them again. */
async function* piecesOf({weightData = [], getWeightStream}: io.ModelArtifacts): AsyncIterable<Uint8Array> {
  // As core reads them: of a view, a stream means that part, and `weightData` the whole buffer.
  const pieces = getWeightStream?.() as AsyncIterable<ArrayBuffer>|undefined ??
      [weightData].flat().map(piece => ArrayBuffer.isView(piece) ? piece.buffer : piece);
  for await (const piece of pieces) yield new Uint8Array(piece);
}

/** With no pause between the renames, so that another save or the end of the process cannot pair the wrong files. */
function moveIntoPlace(staging: string, jsonPath: string, weightsPath: string): void {
  for (const path of [jsonPath, weightsPath]) check(!statSync(path, {throwIfNoEntry: false})?.isDirectory(), () => `'${path}' is a folder`);
  const earlier = `${staging}.earlier.bin`;
  if (existsSync(weightsPath)) renameSync(weightsPath, earlier);
  try {
    renameSync(join(staging, 'weights'), weightsPath);
    renameSync(join(staging, 'json'), jsonPath);
  } catch (error) {
    if (existsSync(earlier)) renameSync(earlier, weightsPath);
    throw error;
  }
  rmSync(earlier, {force: true});
}

async function writeModel(jsonPath: string, artifacts: io.ModelArtifacts): Promise<void> {
  const [folder, weightsName] = [dirname(jsonPath), weightsNameFor(jsonPath)];
  const weightsManifest = [{paths: [weightsName], weights: artifacts.weightSpecs ?? []}];
  const json = JSON.stringify({...artifacts, weightData: undefined, weightSpecs: undefined, weightsManifest});
  await mkdir(folder, {recursive: true});
  const staging = await mkdtemp(join(folder, '.saving-'));
  try {
    await writeDurably(join(staging, 'weights'), piecesOf(artifacts));
    await writeDurably(join(staging, 'json'), json);
    moveIntoPlace(staging, jsonPath, join(folder, weightsName));
  } finally {
    await rm(staging, {recursive: true, force: true});
  }
}

export async function saveModel(address: string, artifacts: io.ModelArtifacts): Promise<io.SaveResult> {
  try {
    const path = pathOf(address);
    check(path.endsWith('.json') || !statSync(path, {throwIfNoEntry: false})?.isFile(), () => 'it is a file, and not a folder');
    const modelArtifactsInfo = io.getModelArtifactsInfoForJSON(artifacts);
    await writeModel(jsonPathOf(path), artifacts);
    return {modelArtifactsInfo};
  } catch (error) {
    throw inContext(`Cannot save the model to '${address}'`, error);
  }
}

/** Replays for the models of tfjs-layers. `predict` and `predictOnBatch` check their arguments, and then call `predictLoop`. */
import {concat, slice, type Tensor, tidy} from '@tensorflow/tfjs-core';
import {wrapMethod} from '../../backend/patches';
import {backendForReplay} from '../recordings';
import {inspectLayers, type LayersModel} from './layers';
import {choiceFor, choose, freeOnDispose, freeRecordings, replaying, replayMethod} from './registry';
import {patchTraining} from './training';

/** A longer prediction replays in parts, because a recording grows with its batches. */
const MAX_BATCHES_PER_REPLAY = 8;

function inParts(inputs: readonly Tensor[], partSize: number, predict: (part: Tensor[]) => Tensor|Tensor[]): Tensor|Tensor[] {
  return tidy(() => {
    const [samples] = inputs[0].shape;
    const parts: Tensor[][] = [];
    for (let start = 0; start < samples; start += partSize) {
      parts.push(tidy(() => [predict(inputs.map(input => slice(input, start, Math.min(partSize, samples - start))))].flat()));
    }
    const outputs = parts[0].map((_, i) => concat(parts.map(part => part[i])));
    return outputs.length === 1 ? outputs[0] : outputs;
  });
}

export function patchLayersModel(prototype: object): void {
  replayMethod(prototype, 'execute', inspectLayers);
  wrapMethod<LayersModel>(prototype, 'predictLoop', original => {
    const predict = replaying('predictLoop', original, inspectLayers);
    return function(given, batchSize = 32, ...rest) {
      const inputs = [given].flat() as Tensor[];
      const partSize = MAX_BATCHES_PER_REPLAY * (batchSize as number);
      const [samples] = inputs[0].shape;
      const isLong = samples > partSize && inputs.every(({shape}) => shape[0] === samples);
      if (!isLong || choiceFor(this) === undefined || backendForReplay() === null) return predict.call(this, given, batchSize, ...rest);
      return inParts(inputs, partSize, part => predict.call(this, part, batchSize, ...rest) as Tensor|Tensor[]);
    };
  });
  patchTraining(prototype);
  freeOnDispose(prototype);
}

/** A Sequential hands its work to an inner model, which is accelerated if it is. */
export function chooseInnerModel(sequential: LayersModel): void {
  const choice = choiceFor(sequential);
  if (choice !== undefined && sequential.model != null) choose(sequential.model, choice);
}

export function patchSequential(prototype: object): void {
  wrapMethod<LayersModel>(prototype, 'build', original => function(...args) {
    freeRecordings(this.model);
    original.apply(this, args);
    chooseInnerModel(this);
  });
}

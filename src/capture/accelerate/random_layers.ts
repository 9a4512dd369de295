/** Makes the random layers of tfjs-layers draw on the GPU. Their own code draws in JavaScript, which is slow and cannot be replayed. */
import {add, dispose, greaterEqual, mul, type Tensor, tidy, where} from '@tensorflow/tfjs-core';
import {chainOf, registeredPrototypes, wrapMethod} from '../../backend/patches';
import {dropout, randomNormal, randomUniform} from '../../random';
import {classNameOf, layersIn, type LayersModel} from './layers';

/** Each class has some of these. */
interface RandomLayer {
  readonly rate: number;
  readonly stddev: number;
  readonly seed?: number;
  readonly noiseShape?: number[];
  getNoiseShape(x: Tensor): number[]|undefined;
  invokeCallHook(inputs: unknown, options: unknown): void;
}

interface Cell {
  dropoutFunc: ((ones: Tensor, rate: number) => Tensor)|null|undefined;
  dropoutMask: Tensor|Tensor[]|null;
  recurrentDropoutMask: Tensor|Tensor[]|null;
}

/** How far SELU can fall below zero. */
const SATURATION = 1.7580993408473766;

/** As in TF.js, a dropped element becomes +SATURATION before the affine map, where Keras has its negative. */
function alphaDropout({rate, noiseShape}: RandomLayer, x: Tensor): Tensor {
  const scale = 1 / Math.sqrt((1 - rate) * (1 + rate * SATURATION ** 2));
  const isKept = greaterEqual(randomUniform(noiseShape ?? x.shape), rate);
  return add(mul(x, where(isKept, scale, 0)), where(isKept, scale * SATURATION * rate, scale * SATURATION * (1 + rate)));
}

/** What each class does while training. SpatialDropout1D is a Dropout with another noise shape. */
const NOISES = new Map<string, (layer: RandomLayer, x: Tensor) => Tensor>([
  ['Dropout', (layer, x) => dropout(x, layer.rate, layer.getNoiseShape(x), layer.seed)],
  ['GaussianNoise', ({stddev}, x) => add(x, randomNormal(x.shape, 0, stddev))],
  ['GaussianDropout', ({rate}, x) => mul(x, randomNormal(x.shape, 1, Math.sqrt(rate / (1 - rate))))],
  ['AlphaDropout', alphaDropout],
]);

let drawsOnGpu = false;

function patchIfRandom(prototype: object): void {
  const name = classNameOf(prototype) ?? '';
  const noise = NOISES.get(name);
  if (noise === undefined) return;
  wrapMethod<RandomLayer>(prototype, 'call', original => function(given, options) {
    const inputs = [given].flat() as Tensor[];
    const draws = (options as {training?: boolean}|undefined)?.training && (name === 'GaussianNoise' || (this.rate > 0 && this.rate < 1));
    if (!drawsOnGpu || !draws || inputs.length !== 1) return original.call(this, given, options);
    this.invokeCallHook(given, options);
    return tidy(() => noise(this, inputs[0]));
  });
}

/** A cell keeps its masks after a call, where a replay could not renew them. */
function forgetMasks(cell: Cell): void {
  dispose([cell.dropoutMask ?? [], cell.recurrentDropoutMask ?? []]);
  cell.dropoutMask = cell.recurrentDropoutMask = null;
}

/** Only `work` is affected, as the classes, and even the layers, may also serve models that are not accelerated. */
export function withGpuRandomness<Result>(model: LayersModel, work: () => Result): Result {
  if (drawsOnGpu) return work();
  const layers = [...layersIn(model)];
  // A custom layer may hold random layers in any field, and the model may come with a registry of its own.
  [...NOISES.keys()].flatMap(registeredPrototypes).flatMap(chainOf).forEach(patchIfRandom);
  for (const layer of layers) chainOf(layer).slice(1).forEach(patchIfRandom);
  const cells = layers.filter(layer => 'dropoutMask' in layer) as unknown as Cell[];
  const ownFunctions = cells.map(cell => cell.dropoutFunc);
  for (const cell of cells) {
    forgetMasks(cell);
    cell.dropoutFunc ??= dropout;
  }
  drawsOnGpu = true;
  try {
    return work();
  } finally {
    drawsOnGpu = false;
    cells.forEach((cell, i) => {
      forgetMasks(cell);
      cell.dropoutFunc = ownFunctions[i];
    });
  }
}

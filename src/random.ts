/** TF.js's random ops, drawn on the GPU. Other backends, and arguments that TF.js refuses, go to TF.js's own. */
import {
  backend as activeBackend, backend_util, broadcastTo, customGrad, type DataType, dropout as hostDropout, randomNormal as hostNormal,
  randomUniform as hostUniform, type Rank, type ShapeMap, type Tensor, type TensorLike, tidy, truncatedNormal as hostTruncatedNormal, util,
} from '@tensorflow/tfjs-core';
import {WebGPUCustomBackend} from './backend/backend';
import type {Graph} from './graph/graph';
import type {Operand} from './graph/operand';
import {apply, cast} from './ops/elementwise';
import {type Key, keyOf, randomWords, type Seed} from './ops/random';
import {scalar} from './ops/views';
import {now} from './symbolic/derived';

function ownBackend(): WebGPUCustomBackend|null {
  const backend = activeBackend();
  return backend instanceof WebGPUCustomBackend ? backend : null;
}

function runAsKernel(backend: WebGPUCustomBackend, name: string, run: (graph: Graph) => Operand): Tensor {
  backend.graph.beginKernel(name, false);
  try {
    return backend.tensorOf(run(backend.graph));
  } finally {
    backend.graph.endKernel();
  }
}

/** Returns null where TF.js's own op must answer. */
function draw<R extends Rank>(
    name: string, shape: number[], dtype: DataType|undefined, seed: Seed|undefined,
    distribute: (graph: Graph, words: Operand) => Operand): Tensor<R>|null {
  const backend = ownBackend();
  if (backend === null || (dtype != null && dtype !== 'float32' && dtype !== 'int32')) return null;
  // The ONNX loader passes sizes that follow symbols.
  util.assertNonNegativeIntegerDimensions(now(shape));
  return runAsKernel(backend, name, graph => distribute(graph, randomWords(graph, keyOf(graph, seed), shape))) as Tensor<R>;
}

/** As `tf.randomUniform`, but made on the GPU. Without a seed, each call and each replay draws anew. */
export function randomUniform<R extends Rank>(
    shape: ShapeMap[R], minval = 0, maxval = 1, dtype: DataType = 'float32', seed?: number|string): Tensor<R> {
  const span = maxval - minval;
  // A float cannot tell large integers apart, and may round up to `maxval`.
  const isWhole = dtype === 'int32' && Number.isInteger(minval) && Number.isInteger(span) && span > 0 && span < 2 ** 32;
  return draw<R>('RandomUniform', shape, dtype, seed, (graph, words) => {
    if (isWhole) return apply(graph, 'UniformInt', words, scalar(graph, minval, 'int32'), scalar(graph, span, 'int32'));
    const units = apply(graph, 'UnitUniform', words);
    // Two finite bounds may be further apart than the largest float.
    const values = Number.isFinite(Math.fround(span)) ?
        stretch(graph, units, minval, span) : stretch(graph, stretch(graph, units, -1, 2), minval + span / 2, span / 2);
    return dtype === 'int32' ? cast(graph, values, dtype) : values;
  }) ?? hostUniform(shape, minval, maxval, dtype, seed);
}

function stretch(graph: Graph, x: Operand, offset: number, scale: number): Operand {
  return apply(graph, 'Add', apply(graph, 'Multiply', x, scalar(graph, scale)), scalar(graph, offset));
}

function drawNormal<R extends Rank>(
    name: 'RandomNormal'|'TruncatedNormal', shape: number[], mean: number, stdDev: number, dtype?: DataType, seed?: Seed): Tensor<R>|null {
  return draw<R>(name, shape, dtype, seed, (graph, words) => {
    const values = stretch(graph, apply(graph, name === 'RandomNormal' ? 'UnitNormal' : 'UnitTruncatedNormal', words), mean, stdDev);
    return dtype === 'int32' ? cast(graph, apply(graph, 'Round', values), dtype) : values;
  });
}

/** As `tf.randomNormal`, but made on the GPU. Without a seed, each call and each replay draws anew. */
export function randomNormal<R extends Rank>(
    shape: ShapeMap[R], mean = 0, stdDev = 1, dtype?: 'float32'|'int32', seed?: number): Tensor<R> {
  return drawNormal<R>('RandomNormal', shape, mean, stdDev, dtype, seed) ?? hostNormal(shape, mean, stdDev, dtype, seed);
}

/** As `tf.truncatedNormal`, but made on the GPU. Without a seed, each call and each replay draws anew. */
export function truncatedNormal<R extends Rank>(
    shape: ShapeMap[R], mean = 0, stdDev = 1, dtype?: 'float32'|'int32', seed?: number): Tensor<R> {
  return drawNormal<R>('TruncatedNormal', shape, mean, stdDev, dtype, seed) ?? hostTruncatedNormal(shape, mean, stdDev, dtype, seed);
}

/** The gradient is the same op with the same key, so no mask is kept for it. */
function applyMask(backend: WebGPUCustomBackend, x: Tensor, rate: number, noiseShape: readonly number[], key: Key): Tensor {
  return customGrad(() => {
    const source = backend.operandOf(x);
    const value = runAsKernel(backend, 'Dropout', graph => {
      const lowestKept = scalar(graph, Math.floor(rate * 2 ** 32) - 2 ** 31, 'int32');
      const isKept = apply(graph, 'GreaterEqual', randomWords(graph, key, noiseShape), lowestKept);
      return apply(graph, 'Multiply', apply(graph, 'Multiply', source, isKept), scalar(graph, 1 / (1 - rate)));
    });
    return {value, gradFunc: (dy: Tensor) => applyMask(backend, dy, rate, noiseShape, key)};
  })(x);
}

/** As `tf.dropout`, but with a mask that is made on the GPU. Without a seed, each call and each replay draws anew. */
export function dropout(x: Tensor|TensorLike, rate: number, noiseShape?: number[], seed?: number|string): Tensor {
  const backend = ownBackend();
  if (backend === null || !(rate > 0 && rate < 1)) return hostDropout(x, rate, noiseShape, seed);
  return tidy('dropout', () => {
    // At rate 0, TF.js only converts and checks its input.
    const input = hostDropout(x, 0);
    const noise = noiseShape?.length === input.rank ? noiseShape.map((size, i) => size ?? input.shape[i]) : noiseShape ?? input.shape;
    util.assertNonNegativeIntegerDimensions(noise);
    const shape = backend_util.assertAndGetBroadcastShape(input.shape, noise);
    const spread = util.arraysEqual(shape, input.shape) ? input : broadcastTo(input, shape);
    return applyMask(backend, spread, rate, noise, keyOf(backend.graph, seed));
  });
}

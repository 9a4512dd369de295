/** The Fourier transform along the last axis, in O(n log n) for any length. */
import {FFT, IFFT} from '@tensorflow/tfjs-core';
import {ceilPowerOfTwo, floorPowerOfTwo, product} from '../arithmetic';
import type {Graph} from '../graph/graph';
import {addNode, type Operand} from '../graph/operand';
import {complex, imagPart, multiplyComplex, realPart} from '../ops/complex';
import {apply} from '../ops/elementwise';
import {pad, reshape, sliceAxis} from '../ops/views';
import {pinned} from '../symbolic/derived';
import {type Dim, equal, productOf} from '../symbolic/dim';
import {type Kernel, STARTS_DISPATCH, symbolicKernel} from './kernel';

const BUTTERFLY_SIZES = [7, 5, 4, 3, 2];
const BYTES_PER_POINT = 8;
const MOST_POINTS_IN_ONE_PASS = 4096;
/** Several passes read with a stride, so a workgroup must have room for neighbouring lines. */
const MOST_POINTS_IN_STRIDED_PASS = 256;

/** The factors that each pass takes, or null for a length with a prime factor that no butterfly has. */
function planPasses(length: number, workgroupBytes: number): number[][]|null {
  const factors: number[] = [];
  for (const size of BUTTERFLY_SIZES) {
    while (length / product(factors) % size === 0) factors.push(size);
  }
  if (product(factors) !== length) return null;
  if (length <= Math.min(MOST_POINTS_IN_ONE_PASS, floorPowerOfTwo(workgroupBytes / BYTES_PER_POINT))) return [factors];
  const passes: number[][] = [];
  for (const factor of factors) {
    const pass = passes.find(taken => product(taken) * factor <= MOST_POINTS_IN_STRIDED_PASS);
    if (pass === undefined) passes.push([factor]);
    else pass.push(factor);
  }
  return passes;
}

function unpack(graph: Graph, packed: Operand<Dim>): Operand<Dim> {
  const part = (i: number): Operand<Dim> => reshape(sliceAxis(graph, packed, 0, i, 1), packed.shape.slice(1));
  return complex(graph, part(0), part(1));
}

/** Transforms the rows of a matrix, and multiplies them by `scale`. */
function forward(graph: Graph, x: Operand<Dim>, scale = 1): Operand<Dim> {
  const [rows, length] = [x.shape[0], pinned(x.shape[1])];
  const passes = planPasses(length, graph.profile.maxWorkgroupBytes);
  if (passes === null) return bluestein(graph, x, scale);
  return passes.reduce<Operand<Dim>>((points, factors, i) => {
    const pass = {rows, length, done: product(passes.slice(0, i).flat()), factors, scale: i === 0 ? scale : 1};
    return unpack(graph, addNode(graph, 'fftPass', pass, [realPart(points), imagPart(graph, points)], [2, rows, length], 'float32'));
  }, x);
}

/** Swapping the parts before and after turns the transform into its inverse. */
function inverse(graph: Graph, x: Operand<Dim>): Operand<Dim> {
  const swap = (z: Operand<Dim>): Operand<Dim> => complex(graph, imagPart(graph, z), realPart(z));
  return swap(forward(graph, swap(x), 1 / pinned(x.shape[1])));
}

/** The transform as a convolution with a chirp, which may be padded to any length that is long enough. */
function bluestein(graph: Graph, x: Operand<Dim>, scale: number): Operand<Dim> {
  const length = pinned(x.shape[1]);
  const padded = ceilPowerOfTwo(2 * length - 1);
  const wrapped = unpack(graph, addNode(graph, 'chirp', length, [], [2, 1, padded], 'float32'));
  const chirp = sliceAxis(graph, wrapped, 1, 0, length);
  const filter = forward(graph, complex(graph, realPart(wrapped), apply(graph, 'Neg', imagPart(graph, wrapped))), scale);
  const signal = forward(graph, pad(graph, multiplyComplex(graph, x, chirp), [[0, 0], [0, padded - length]]));
  return multiplyComplex(graph, sliceAxis(graph, inverse(graph, multiplyComplex(graph, signal, filter)), 1, 0, length), chirp);
}

function transformKernel(name: string, transform: (graph: Graph, x: Operand<Dim>) => Operand<Dim>): Kernel {
  return symbolicKernel(name, ({input}, _, graph) => {
    const {shape} = input;
    const [rows, length] = [productOf(shape.slice(0, -1)), pinned(shape.at(-1) ?? 1)];
    return equal(rows, 0) || length <= 1 ? input : reshape(transform(graph, reshape(input, [rows, length])), shape);
  }, STARTS_DISPATCH);
}

export const SPECTRAL_KERNELS = [transformKernel(FFT, forward), transformKernel(IFFT, inverse)];

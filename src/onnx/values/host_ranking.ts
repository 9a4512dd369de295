/** TopK, ArgMax and ArgMin on a tensor's array, for a model that runs on the host. Ties and NaN go as they do on the GPU. */
import {backend as activeBackend, type DataType, type Tensor} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../../api';
import {product} from '../../arithmetic';
import {belongsOnHost, prefersHost} from '../../loader_kernels';
import {pinned} from '../../symbolic/derived';
import type {Dim} from '../../symbolic/dim';
import type {DType, NumberArray} from './tensor_ops';
import {OnnxValue, type Shape} from './value';

/** Writes the places of the best elements of the line that starts at `first`, in their order. */
type Ranker = (elements: NumberArray, first: number, stride: number, length: number, places: Int32Array) => void;

/** It holds the array itself, however long that is, and uploads it only if a dispatch reads it. */
export function hostTensor(elements: NumberArray, shape: Shape, dtype: DataType): Tensor {
  const backend = activeBackend() as WebGPUCustomBackend;
  return backend.tensorOf({value: backend.graph.fromHost(elements, dtype as DType), imag: null, shape, dtype});
}

/** `sign` is -1 for the smallest. NaN comes first either way, and of equals the earliest. */
export function best(sign: number): Ranker {
  return (elements, first, stride, length, places) => {
    // A heap with the worst at its root. Each entry's key is a double, so that NaN has room above the infinities.
    const keys = new Float64Array(places.length).fill(-Infinity);
    const replaceWorst = (size: number, key: number, place: number): void => {
      let at = 0;
      for (let child = 1; child < size; child = 2 * (at = child) + 1) {
        const next = child + 1;
        if (next < size && (keys[next] < keys[child] || (keys[next] === keys[child] && places[next] > places[child]))) child = next;
        if (key < keys[child] || (key === keys[child] && place > places[child])) break;
        keys[at] = keys[child];
        places[at] = places[child];
      }
      keys[at] = key;
      places[at] = place;
    };
    for (let place = 0; place < length; place++) {
      if (place >= places.length) place = firstAbove(keys[0], sign, elements, first, stride, place, length);
      if (place === length) break;
      const element = sign * elements[first + place * stride];
      const key = Number.isNaN(element) ? Infinity : Math.min(Math.max(element, -Number.MAX_VALUE), Number.MAX_VALUE);
      if (key > keys[0]) replaceWorst(places.length, key, place);
    }
    for (let last = places.length - 1; last > 0; last--) {
      const [worst] = places;
      replaceWorst(last, keys[last], places[last]);
      places[last] = worst;
    }
  };
}

/** The next place whose element is above `floor` or NaN. Nearly all the time goes here. */
function firstAbove(
    floor: number, sign: number, elements: NumberArray, first: number, stride: number, from: number, length: number): number {
  let place = from;
  for (let index = first + from * stride; place < length && sign * elements[index] <= floor; index += stride) place++;
  return place;
}

/** A NaN wins only if the search starts at it. */
export function extreme(sign: number, startsAtEnd: boolean): Ranker {
  return (elements, first, stride, length, places) => {
    const [start, step] = startsAtEnd ? [length - 1, -1] : [0, 1];
    let most = sign * elements[first + start * stride];
    places[0] = start;
    for (let place = start; place >= 0 && place < length; place += step) {
      const element = sign * elements[first + place * stride];
      if (!(element > most)) continue;
      most = element;
      places[0] = place;
    }
  };
}

/** The `wanted` best along an axis, and their places. Undefined where that is left to the GPU. */
export function rankedOnHost(x: OnnxValue, axis: number, wanted: Dim, rank: Ranker): [OnnxValue, OnnxValue]|undefined {
  const elements = prefersHost() && x.stored !== null ? (activeBackend() as WebGPUCustomBackend).hostCopyOf(x.stored) as NumberArray : null;
  if (elements === null || x.isEmpty) return undefined;
  const [stored, position, count] = [x.inStoredOrder(x.shape), x.positionOf(axis), pinned(wanted)];
  const shape = stored.map((size, i) => i === position ? count : size);
  const [size, length, stride] = [product(shape), stored[position], product(stored.slice(position + 1))];
  if (!belongsOnHost(size, x.dtype)) return undefined;
  const [values, indices, places] = [elements.slice(0, size), new Int32Array(size), new Int32Array(count)];
  for (let line = 0; line < size / count; line++) {
    const [outer, inner] = [Math.floor(line / stride), line % stride];
    const first = outer * length * stride + inner;
    rank(elements, first, stride, length, places);
    places.forEach((place, i) => {
      indices[(outer * count + i) * stride + inner] = place;
      values[(outer * count + i) * stride + inner] = elements[first + place * stride];
    });
  }
  return [OnnxValue.of(hostTensor(values, shape, x.dtype), x.order), OnnxValue.of(hostTensor(indices, shape, 'int32'), x.order)];
}

/** Small ops whose inputs are all on the host stay there, because the converter reads shape arithmetic synchronously. */
import {addConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Add';
import {castConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Cast';
import {concatConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Concat';
import {multiplyConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Multiply';
import {packConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Pack';
import {subConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Sub';
import type {KernelConfig} from '@tensorflow/tfjs-core';
import type {WebGPUCustomBackend} from '../backend';
import type {Operand} from '../graph/operand';
import type {NumericArray} from '../graph/value';
import {belongsOnHost, runOnHost} from './ops/host';

/** These only move elements, so they are right for any value, and for strings. */
const MOVERS: readonly KernelConfig[] = [concatConfig, packConfig];
const ARITHMETIC: readonly KernelConfig[] = [addConfig, castConfig, multiplyConfig, subConfig];

/** The cpu backend passes integers through floats, which is exact only for ordinary magnitudes. */
const LARGEST_EXACT = 2 ** 24;

function isOrdinary({value, dtype}: Operand): boolean {
  return dtype !== 'string' && (value.host as NumericArray).every(number => Math.abs(number) <= LARGEST_EXACT);
}

type Forwarder = (inputs: Readonly<Record<string, Operand>>, attrs: unknown, backend: WebGPUCustomBackend) => Operand|Operand[]|null;

/** The forwarder returns null for inputs that should go to the GPU. */
export function hostForwarderFor(kernelName: string): Forwarder|null {
  const config = [...MOVERS, ...ARITHMETIC].find(each => each.kernelName === kernelName);
  if (config === undefined) return null;
  const onlyMoves = MOVERS.includes(config);
  return (inputs, attrs, backend) => {
    for (const key in inputs) {
      const {value, dtype} = inputs[key];
      if (value.host === null || !belongsOnHost(value.size, dtype) || !(onlyMoves || isOrdinary(inputs[key]))) return null;
    }
    return runOnHost(config, inputs, attrs, backend);
  };
}

/**
 * Small ops whose inputs are all on the host stay there, because the converter reads shape arithmetic synchronously.
 * Strings are always on the host, and so are the kernels that take them.
 */
import {addConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Add';
import {allConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/All';
import {anyConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Any';
import {castConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Cast';
import {ceilConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Ceil';
import {concatConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Concat';
import {equalConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Equal';
import {floorConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Floor';
import {floorDivConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/FloorDiv';
import {gatherNdConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/GatherNd';
import {gatherV2Config} from '@tensorflow/tfjs-backend-cpu/dist/kernels/GatherV2';
import {greaterConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Greater';
import {greaterEqualConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/GreaterEqual';
import {lessConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Less';
import {lessEqualConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/LessEqual';
import {logicalAndConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/LogicalAnd';
import {logicalNotConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/LogicalNot';
import {logicalOrConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/LogicalOr';
import {maxConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Max';
import {maximumConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Maximum';
import {minConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Min';
import {minimumConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Minimum';
import {modConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Mod';
import {multiplyConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Multiply';
import {negConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Neg';
import {notEqualConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/NotEqual';
import {packConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Pack';
import {prodConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Prod';
import {realDivConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/RealDiv';
import {roundConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Round';
import {scatterNdConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/ScatterNd';
import {selectConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Select';
import {sparseToDenseConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/SparseToDense';
import {subConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Sub';
import {sumConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/Sum';
import {tensorScatterUpdateConfig} from '@tensorflow/tfjs-backend-cpu/dist/kernels/TensorScatterUpdate';
import {backend_util, type CastAttrs, type KernelConfig} from '@tensorflow/tfjs-core';
import {product} from '../../arithmetic';
import type {WebGPUCustomBackend} from '../../backend/backend';
import {type Operand, operand} from '../../graph/operand';
import type {NumericArray} from '../../graph/value';
import {belongsOnHost, isExactInteger, moveOnHost, runOnHost} from '../../ops/host';

type Inputs = Readonly<Record<string, Operand>>;
type Forwarder = (inputs: Inputs, attrs: unknown, backend: WebGPUCustomBackend) => Operand|Operand[]|null;
/** Whether the cpu kernel gives a small result, and the one that the GPU would give, for these small host inputs. */
type Condition = (inputs: Inputs, attrs: unknown) => boolean;

function numbersOf({value}: Operand): NumericArray {
  return value.host as NumericArray;
}

/** Not NaN or infinite, and far enough from float32's limits that no product overflows or is flushed to zero. */
function isOrdinary(x: Operand): boolean {
  return x.dtype !== 'float32' || numbersOf(x).every(number => number === 0 || Math.abs(Math.log2(Math.abs(number))) < 60);
}

function isWhole(x: Operand): boolean {
  return numbersOf(x).every(isExactInteger);
}

/** Whether no order of adding or multiplying rounds. The cpu backend works in doubles, and the GPU's int32 only wraps. */
function accumulatesExactly(x: Operand, grow: (bound: number, magnitude: number) => number): boolean {
  const bound = Array.from(numbersOf(x), Math.abs).reduce(grow, 1);
  return x.dtype === 'float32' ? isWhole(x) && isExactInteger(bound) : Number.isSafeInteger(bound);
}

const isUnary: Condition = ({x}) => x.value.size > 0 && isOrdinary(x);
const isBinary: Condition = ({a, b}) => a.dtype === b.dtype && isOrdinary(a) && isOrdinary(b) &&
    belongsOnHost(product(backend_util.assertAndGetBroadcastShape(a.shape as number[], b.shape as number[])), a.dtype);
/** The cpu backend's sum of two bools can be 2. */
const isArithmetic: Condition = (inputs, attrs) => inputs.a.dtype !== 'bool' && isBinary(inputs, attrs);
const isIntegerDivision: Condition = (inputs, attrs) =>
    isArithmetic(inputs, attrs) && (inputs.a.dtype === 'int32' || (isWhole(inputs.a) && isWhole(inputs.b)));
const isSmallJoin: Condition = inputs => {
  const parts = Object.values(inputs);
  const {dtype} = parts[0];
  return parts.every(part => part.dtype === dtype) && belongsOnHost(parts.reduce((size, part) => size + part.value.size, 0), dtype);
};

const COMPARISONS = [equalConfig, greaterConfig, greaterEqualConfig, lessConfig, lessEqualConfig, notEqualConfig];

const NUMERIC: readonly (readonly [readonly KernelConfig[], Condition])[] = [
  [[allConfig, anyConfig, ceilConfig, floorConfig, logicalNotConfig, maxConfig, minConfig, negConfig, roundConfig], isUnary],
  [[...COMPARISONS, logicalAndConfig, logicalOrConfig, maximumConfig, minimumConfig], isBinary],
  [[addConfig, subConfig], isArithmetic],
  [[multiplyConfig], (inputs, attrs) =>
      isArithmetic(inputs, attrs) && (inputs.a.dtype === 'float32' || (isWhole(inputs.a) && isWhole(inputs.b)))],
  [[floorDivConfig, modConfig], isIntegerDivision],
  // A GPU may round a quotient's last bits otherwise. That is accepted only for ratios of sizes, which become shapes.
  [[realDivConfig], (inputs, attrs) => inputs.a.dtype === 'float32' && isBinary(inputs, attrs) &&
      ((isWhole(inputs.a) && isWhole(inputs.b)) || numbersOf(inputs.b).every(number => Number.isInteger(Math.log2(number))))],
  [[sumConfig], ({x}) => x.value.size > 0 && accumulatesExactly(x, (bound, magnitude) => bound + magnitude)],
  [[prodConfig], ({x}) => x.value.size > 0 && accumulatesExactly(x, (bound, magnitude) => bound * Math.max(magnitude, 1))],
  [[castConfig], ({x}, attrs) => belongsOnHost(x.value.size, (attrs as CastAttrs).dtype)],
  [[selectConfig], ({condition, t, e}) => [condition, e].every(each => each.value.size === t.value.size) && t.dtype === e.dtype],
  [[concatConfig, packConfig], isSmallJoin],
];

/** Updates that meet are added, which strings cannot be. */
const scatterStrings: Forwarder = ({indices, updates}, attrs, backend) => {
  const ones = operand(backend.graph.fromHost(new Int32Array(updates.value.size).fill(1), 'int32'), updates.shape);
  const counts = runOnHost(scatterNdConfig, {indices, updates: ones}, attrs, backend) as Operand;
  if (numbersOf(counts).some(count => count > 1)) throw new Error('ScatterNd cannot add strings, so its indices must be distinct.');
  return moveOnHost(scatterNdConfig, {indices, updates}, attrs, backend);
};

const STRING_MOVERS =
    [concatConfig, gatherNdConfig, gatherV2Config, packConfig, selectConfig, sparseToDenseConfig, tensorScatterUpdateConfig];

function stringForwarderFor(kernelName: string): Forwarder|null {
  if (kernelName === scatterNdConfig.kernelName) return scatterStrings;
  const config = [...COMPARISONS, ...STRING_MOVERS].find(each => each.kernelName === kernelName);
  if (config === undefined) return null;
  const run = COMPARISONS.includes(config) ? runOnHost : moveOnHost;
  return (inputs, attrs, backend) => {
    const isData = ([key]: [string, Operand]): boolean => !/^(condition|indices|sparseIndices)$/.test(key);
    const other = Object.entries(inputs).filter(isData).find(([, input]) => input.dtype !== 'string');
    if (other !== undefined) throw new Error(`${kernelName} cannot mix string and ${other[1].dtype} tensors.`);
    return run(config, inputs, attrs, backend);
  };
}

function numericForwarderFor(kernelName: string): Forwarder|null {
  for (const [configs, condition] of NUMERIC) {
    const config = configs.find(each => each.kernelName === kernelName);
    if (config === undefined) continue;
    return (inputs, attrs, backend) => condition(inputs, attrs) ? runOnHost(config, inputs, attrs, backend) : null;
  }
  return null;
}

/** The forwarder returns null for inputs that should go to the GPU. */
export function hostForwarderFor(kernelName: string): Forwarder|null {
  const forStrings = stringForwarderFor(kernelName);
  const forNumbers = numericForwarderFor(kernelName);
  if (forStrings === null && forNumbers === null) return null;
  return (inputs, attrs, backend) => {
    const {a, b, x} = inputs;
    // Most calls end here, with their inputs on the GPU, or with one there and a number beside it.
    if (x?.value.host === null || (a?.value.host === null && b?.dtype !== 'string')) return null;
    let forward = forNumbers;
    for (const key in inputs) {
      const {value, dtype} = inputs[key];
      if (dtype === 'string') return forStrings?.(inputs, attrs, backend) ?? null;
      if (forward !== null && (value.host === null || !belongsOnHost(value.size, dtype))) forward = null;
    }
    return forward?.(inputs, attrs, backend) ?? null;
  };
}

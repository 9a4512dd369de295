/** Operators that draw random numbers, anew in each run and each replay. With a seed, every load draws the same series. */
import * as tf from '@tensorflow/tfjs-core';
import {TensorProto_DataType as Code} from 'onnx-buf';
import {randomNormal, randomUniform} from '../../api';
import {pinned} from '../../symbolic/derived';
import {type Dims, equal, less} from '../../symbolic/dim';
import {check, checkSupported, shapeText} from '../errors';
import {type ElementType, elementType, FLOAT} from '../file/element_types';
import {assertBuildable} from '../limits';
import {type GraphNode, required} from '../lowering/graph_node';
import {integers, sizesIn} from '../values/host';
import {ownKernel, seedsFrom} from '../values/own_kernel';
import {dimsOf, fillTensor} from '../values/tensor_ops';
import {OnnxValue} from '../values/value';
import type {Operator, Operators} from './operator';

/** Sizes are symbols only on this backend, whose random ops take them. */
type Distribution = (node: GraphNode) => (shape: Dims) => tf.Tensor;

function seedsOf(node: GraphNode): () => number|undefined {
  const seed = node.float('seed');
  return seed === undefined ? () => undefined : seedsFrom(seed);
}

const uniform: Distribution = node => {
  const [low, high, nextSeed] = [node.float('low') ?? 0, node.float('high') ?? 1, seedsOf(node)];
  return shape => randomUniform(shape as number[], low, high, 'float32', nextSeed());
};

const normal: Distribution = node => {
  const [mean, deviation, nextSeed] = [node.float('mean') ?? 0, node.float('scale') ?? 1, seedsOf(node)];
  return shape => randomNormal(shape as number[], mean, deviation, 'float32', nextSeed());
};

function readType(node: GraphNode, fallback: ElementType, dtype?: ElementType['dtype']): void {
  const code = node.int('dtype');
  const type = node.resultType = code === undefined ? fallback : elementType(code);
  checkSupported(type.dtype === (dtype ?? type.dtype), () => `it cannot draw numbers of type ${type.name}`);
}

function ofGivenShape(distribution: Distribution): Operator {
  return node => {
    readType(node, FLOAT, 'float32');
    const [shape, draw] = [pinned(sizesIn(integers(required(node.ints('shape'), 'shape')))), distribution(node)];
    assertBuildable(shape);
    return () => OnnxValue.of(draw([...shape]));
  };
}

function ofInputShape(distribution: Distribution): Operator {
  return node => {
    readType(node, node.resultType, 'float32');
    const draw = distribution(node);
    // In the input's order, so that adding the noise to it moves nothing.
    return x => OnnxValue.of(draw(x.inStoredOrder(x.dims)), x.order);
  };
}

export const RANDOM: Operators = {
  Bernoulli: node => {
    readType(node, node.resultType);
    const nextSeed = seedsOf(node);
    return chances => chances.map(stored => tf.less(randomUniform(dimsOf(stored) as number[], 0, 1, 'float32', nextSeed()), stored));
  },
  Multinomial: node => {
    readType(node, elementType(Code.INT32), 'int32');
    const [count, nextSeed] = [node.int('sample_size') ?? 1, seedsOf(node)];
    check(count > 0, () => `its sample_size is ${count}`);
    return logits => {
      check(logits.rank === 2 && less(0, logits.dims[1]), () =>
          `it needs a row of classes for each batch, not ${shapeText(logits.dims)}`);
      const [batch, classes] = logits.dims;
      assertBuildable([batch, count]);
      if (equal(batch, 0) || equal(classes, 1)) return OnnxValue.of(fillTensor([batch, count], 0, 'int32'));
      const [rows, seed] = [logits.tensor() as tf.Tensor2D, nextSeed()];
      // Without a seed TF.js would draw one, which a recording would keep. This backend's kernel takes NaN for none.
      const drawn = ownKernel(tf.Multinomial, {logits: rows}, {numSamples: count, seed: seed ?? NaN, normalized: false});
      return OnnxValue.of(drawn ?? tf.multinomial(rows, count, seed));
    };
  },
  RandomNormal: ofGivenShape(normal),
  RandomNormalLike: ofInputShape(normal),
  RandomUniform: ofGivenShape(uniform),
  RandomUniformLike: ofInputShape(uniform),
};

/** Such a node must run every time, even if its inputs are constant. */
export function isRandom(opType: string): boolean {
  return Object.hasOwn(RANDOM, opType);
}

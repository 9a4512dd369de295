/** Matrix multiplication. */
import {BatchMatMul, type BatchMatMulAttrs, _FusedMatMul, type _FusedMatMulAttrs} from '@tensorflow/tfjs-core';
import {addBiasAndActivate} from '../ops/activation';
import {matMul} from '../ops/products';
import {kernel, PRODUCT} from './kernel';

export const MAT_MUL_KERNELS = [
  kernel<BatchMatMulAttrs>(
      BatchMatMul, ({a, b}, {transposeA, transposeB}, graph) => matMul(graph, a, b, transposeA, transposeB), PRODUCT),
  kernel<_FusedMatMulAttrs>(_FusedMatMul, ({a, b, bias, preluActivationWeights}, attrs, graph) =>
      addBiasAndActivate(graph, matMul(graph, a, b, attrs.transposeA, attrs.transposeB), bias, preluActivationWeights, attrs),
      PRODUCT),
];

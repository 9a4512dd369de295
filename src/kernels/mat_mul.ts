/** Matrix multiplication. */
import {BatchMatMul, type BatchMatMulAttrs, _FusedMatMul, type _FusedMatMulAttrs} from '@tensorflow/tfjs-core';
import {addBiasAndActivate} from '../ops/activation';
import {matMul} from '../ops/products';
import {PRODUCT, symbolicKernel} from './kernel';

export const MAT_MUL_KERNELS = [
  symbolicKernel<BatchMatMulAttrs>(
      BatchMatMul, ({a, b}, {transposeA, transposeB}, graph) => matMul(graph, a, b, transposeA, transposeB), PRODUCT),
  symbolicKernel<_FusedMatMulAttrs>(_FusedMatMul, ({a, b, bias, preluActivationWeights}, attrs, graph) =>
      addBiasAndActivate(graph, matMul(graph, a, b, attrs.transposeA, attrs.transposeB), bias, preluActivationWeights, attrs),
      PRODUCT),
];

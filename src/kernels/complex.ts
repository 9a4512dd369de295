/** Kernels that join and part complex tensors. */
import {Complex, ComplexAbs, Imag, Real} from '@tensorflow/tfjs-core';
import {kernel} from './kernel';
import {complex, imagPart, realPart} from './ops/complex';
import {apply} from './ops/elementwise';

export const COMPLEX_KERNELS = [
  kernel(Complex, ({real, imag}, _, graph) => complex(graph, real, imag)),
  kernel(Real, ({input}) => realPart(input)),
  kernel(Imag, ({input}, _, graph) => imagPart(graph, input)),
  kernel(ComplexAbs, ({x}, _, graph) => apply(graph, 'Hypot', realPart(x), imagPart(graph, x))),
];

/** What the tables of random ONNX nodes are built from. `r` is their source of random choices. */
import {data} from './onnx_models.js';

export const times = (count, make) => Array.from({length: count}, (_, i) => make(i));
export const sizeOf = shape => shape.reduce((a, b) => a * b, 1);
export const filled = (type, shape, make) => data(type, times(sizeOf(shape), make), shape);
export const maybe = (r, tensor) => r.bit() ? tensor : null;
export const microsoft = (op, rest) => ({op, domain: 'com.microsoft', ...rest});

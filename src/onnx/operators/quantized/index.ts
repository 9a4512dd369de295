import type {Operators} from '../../operator';
import {LINEAR} from './linear';
import {PRODUCTS} from './products';
import {THROUGH_FLOATS} from './through_floats';

export const QUANTIZED: Operators = {...LINEAR, ...PRODUCTS, ...THROUGH_FLOATS};

import type {Operators} from '../operator';
import {LAYERS} from './layers';
import {LINEAR} from './linear';
import {PRODUCTS} from './products';
import {THROUGH_FLOATS} from './through_floats';

export const QUANTIZED: Operators = {...LAYERS, ...LINEAR, ...PRODUCTS, ...THROUGH_FLOATS};

/** The kinds of case that run ONNX models. They need Node, so they are apart from those of ../fuzz.js. */
import {decoders} from './decoders.js';
import {sizes} from './sizes.js';

export const ONNX_KINDS = {sizes, decoders};

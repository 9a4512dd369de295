import {describeOnGpu} from '../support/backends.js';
import {EXACT_PRODUCTS} from './engines.js';
import {itAgrees, itAgreesWithinRounding} from './minilm.js';

describeOnGpu('MiniLM in 4 bits', EXACT_PRODUCTS, () => itAgrees('model_q4', 1e-4));

/** The two files that need no export are in test/onnx. */
describeOnGpu('MiniLM from onnxruntime\'s quantizers', {}, () => {
  // onnxruntime rounds results to 16 bits, which alone moves it by up to 7e-3 from what it gives for the float file.
  itAgrees('model_fp16', 1e-2);
  itAgrees('model_q4f16', 1e-2);
  itAgreesWithinRounding('model_int8');
  itAgreesWithinRounding('model_uint8');
});

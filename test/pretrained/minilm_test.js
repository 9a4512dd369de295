import {describeOnGpu} from '../support/backends.js';
import {itAgrees, itAgreesWithinRounding} from './minilm.js';

/** The two files that need no export are in test/onnx. */
describeOnGpu('MiniLM from onnxruntime\'s quantizers', {}, () => {
  itAgrees('model_q4', 1e-4);
  // onnxruntime rounds some results to 16 bits, and this backend none.
  itAgrees('model_fp16', 5e-3);
  itAgrees('model_q4f16', 5e-3);
  itAgreesWithinRounding('model_int8');
  itAgreesWithinRounding('model_uint8');
});

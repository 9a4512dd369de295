import {downloadMiniLm} from '../pretrained/files.js';
import {itAgrees, itAgreesWithinRounding} from '../pretrained/minilm.js';
import {describeOnGpu} from '../support/backends.js';

describeOnGpu('MiniLM from Hugging Face', {}, () => {
  beforeAll(downloadMiniLm);
  itAgrees('model', 1e-4);
  itAgreesWithinRounding('model_quantized');
});

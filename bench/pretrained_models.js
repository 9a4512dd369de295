/** Where the pretrained models that both benchmarks and tests use are kept. */
import {join} from 'node:path';

/** From the project's root. Transformers.js takes it as `env.localModelPath`. */
export const MODELS_FOLDER = 'build/models';
export const MINILM = 'Xenova/all-MiniLM-L6-v2';
export const SMOLLM = 'HuggingFaceTB/SmolLM2-135M-Instruct';

export const pathOf = (repository, file) => join(MODELS_FOLDER, repository, file);

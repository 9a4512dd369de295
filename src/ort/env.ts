/** onnxruntime's settings, and this engine's own among them. */
import {env as common, type Env} from 'onnxruntime-common';

export const env: Env&{
  /** Gives each decoder that is created from now on the input `num_logits_to_keep`, which transformers.js 4 then feeds. */
  addNumLogitsToKeep?: boolean,
} = common;

/** onnxruntime's settings, and this engine's own among them. */
import {env as common, type Env} from 'onnxruntime-common';

export const env: Env&{
  /** Gives each decoder that is created from now on the input `num_logits_to_keep`, which transformers.js 4 then feeds. */
  addNumLogitsToKeep?: boolean,
  /**
   * Gives the onnxruntime that runs what this engine cannot, as in `() => import('onnxruntime-web')`. It is called once, when a session
   * first needs it.
   */
  fallback?: () => Promise<object>,
  /** The option `onProgress` of each session that has none of its own. */
  onProgress?: (fraction: number) => void,
  /** Logs a summary of each session's runs. */
  logSummary?: boolean,
} = common;

/** What one importer's sessions may have in place of `env`'s. */
export type Settings = Pick<typeof env, 'fallback'|'addNumLogitsToKeep'>;

/** The entry point `/webpack`. */
import {createWebpackPlugin} from 'unplugin';
import type {Compiler} from 'webpack';
import {aliases, type Target} from './aliases';
import {checkOptions, type PluginOptions} from './options';

export type {PluginOptions};

/** Runs whatever imports onnxruntime-web on this engine, and keeps onnxruntime-web as the fallback. */
export function webgpuCustom(options: PluginOptions = {}): {apply(compiler: object): void} {
  checkOptions(options);
  function apply(compiler: Compiler): void {
    // webpack works these out after it has applied its plugins.
    const targetOf = (): Target => ({isServer: compiler.platform.web === false, conditions: compiler.options.resolve.conditionNames});
    createWebpackPlugin<undefined>(() => aliases(options, targetOf))().apply(compiler);
  }
  return {apply};
}

/** The entry point `/vite`. */
import {createUnplugin} from 'unplugin';
import type {DepOptimizationOptions} from 'vite';
import {aliases, type Target} from './aliases';
import {webgpuCustom as forEsbuild} from './esbuild';
import {checkOptions, type PluginOptions} from './options';
import {ORT_ENTRY, RUNTIME_ENTRY} from './stand_in';

export type {PluginOptions};

/** The dev server bundles dependencies apart, without the application's plugins: with Rolldown from Vite 8 on, and before with esbuild. */
function preBundling(options: PluginOptions, target: Target, hasRolldown: boolean): DepOptimizationOptions {
  return {
    // Found later, they would make the page reload.
    include: [ORT_ENTRY, RUNTIME_ENTRY],
    ...hasRolldown ? {rolldownOptions: {plugins: [createUnplugin<undefined, false>(() => aliases(options, () => target)).rolldown()]}} :
                     {esbuildOptions: {plugins: [forEsbuild(options)]}},
  };
}

/** Runs whatever imports onnxruntime-web on this engine, and keeps onnxruntime-web as the fallback. */
export function webgpuCustom(options: PluginOptions = {}): {name: string} {
  checkOptions(options);
  let target: Target = {};
  return createUnplugin<undefined, false>(() => ({
    ...aliases(options, () => target),
    vite: {
      applyToEnvironment: ({config}) => config.consumer === 'client',
      config({resolve, worker}) {
        target = {conditions: resolve?.conditions};
        return {
          optimizeDeps: preBundling(options, target, this?.meta.rolldownVersion !== undefined),
          // Vite's own format for workers has no top-level await, and would put the fallback in the worker's one file.
          worker: {format: worker?.format ?? 'es', plugins: () => [webgpuCustom(options)]},
        };
      },
    },
  })).vite();
}

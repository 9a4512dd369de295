/**
 * What the driver can ask of a process or a page, which runs one model on one engine.
 *
 * An engine has `load(bytes, externalFiles, cacheOutputs)`, `finished()` and `guard(promise)`. Its model has `inputs` and `outputs`,
 * as lists of `{name, shape, kind}`, `feed(name, values, shape)`, which converts an input's values, and `run(feeds, cache)`, which
 * uses the cache up and gives `{cache, read(names)}`. A read gives a function for each output's numbers, so that converting them
 * is not timed. Ours also has `settle()`, `whyEager()` and `listDispatches(work)`.
 */
import {env} from '@tensorflow/tfjs-core';
import {enableProfiles} from '../../profiling.js';
import {elapsedMs} from '../../timing.js';
import {prepareColdRun} from '../cold/task.js';
import {captures, isOurs} from '../names.js';
import {cacheOutputsOf} from './cache_names.js';
import {measureDecoder} from './decoder.js';
import {measureFrames} from './frames.js';
import {onnxRuntimeEngine} from './onnxruntime_engine.js';
import {ourEngine} from './our_engine.js';

export function makeTasks({startBackend, importOnnxRuntime, importOurOrt, readFile}) {
  let measure;
  return {
    async start({engine: name, files, workload, offersMatrices, profileTitle, flags}) {
      Object.assign(env().getFlags(), flags);
      const isCaptured = captures(name);
      const [[, bytes], ...external] = await Promise.all(files.map(async ([file, address]) => [file, await readFile(address)]));
      const cacheOutputs = cacheOutputsOf(bytes);
      if (workload !== undefined) {
        const ort = await (isOurs(name) ? importOurOrt() : importOnnxRuntime());
        if (profileTitle !== undefined) enableProfiles(profileTitle);
        measure = await prepareColdRun(ort, {bytes, external, cacheOutputs}, {workload, offersMatrices});
        return {version: isOurs(name) ? undefined : ort.env.versions.web};
      }
      const isDecoder = cacheOutputs.length > 0;
      // Each token has new shapes, so there is nothing to capture.
      measure = () => ({});
      if (isDecoder && isCaptured) return {};
      const engine = isOurs(name) ? ourEngine(await startBackend(), isCaptured) :
        await onnxRuntimeEngine(await importOnnxRuntime(), isCaptured);
      const loadAndRun = async settings => {
        let model;
        const loadMs = await elapsedMs(async () => model = await engine.load(bytes, external, cacheOutputs));
        return {loadMs, ...await (isDecoder ? measureDecoder : measureFrames)(engine, model, settings)};
      };
      measure = settings => engine.guard(loadAndRun(settings));
      return {adapter: engine.adapter, version: engine.version};
    },
    measure: settings => measure(settings),
  };
}

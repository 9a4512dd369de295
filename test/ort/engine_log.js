/** Notes the engine of each run of a session, whichever library made it. It imports the file, which no bundler plugin replaces. */
import {InferenceSession} from '../../dist/esm/ort.js';

export const engines = new Set();

const {run} = InferenceSession.prototype;
InferenceSession.prototype.run = async function(...parameters) {
  const outputs = await run.apply(this, parameters);
  engines.add(this.engine.name);
  return outputs;
};

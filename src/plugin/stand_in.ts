/** The virtual module that an importer gets in place of onnxruntime-web, or of `/ort`. */
import {createHash} from 'node:crypto';
import {resolve} from 'node:path';

export const PACKAGE = 'tfjs-backend-webgpu-custom';
export const ORT_ENTRY = `${PACKAGE}/ort`;
export const RUNTIME_ENTRY = `${PACKAGE}/plugin-runtime`;

/** It has no slash, as esbuild takes what precedes one for the module's folder. */
const PREFIX = 'virtual:onnxruntime-webgpu-custom.js?for=';
export const STAND_IN_ID = /^virtual:onnxruntime-webgpu-custom\.js\?for=/;

export interface StandIn {
  /** The importer asked for `/ort` itself, and gets its one `env`. */
  readonly isDirect: boolean;
  /** The file of onnxruntime-web that the importer would have got, from the working directory. */
  readonly fallback?: string;
  readonly feedsKeptLogits: boolean;
}

/** The id holds everything, because a bundler with a cache loads modules that it did not resolve in this run. */
export function idOf(standIn: StandIn): string {
  return PREFIX + Buffer.from(JSON.stringify(standIn)).toString('base64url');
}

function sourceOfCopy(file: string): string {
  // A digest, so that no path is published with the bundle.
  const name = createHash('sha256').update(file).digest('hex').slice(0, 12);
  // Old versions are CommonJS, whose exports a bundler may give only as the default.
  return `copyNamed('${name}', () => import(${JSON.stringify(resolve(file).replaceAll('\\', '/'))}).then(ort => ort.default ?? ort))`;
}

export function sourceOf(id: string): string {
  const {isDirect, fallback, feedsKeptLogits} = JSON.parse(Buffer.from(id.slice(PREFIX.length), 'base64url').toString()) as StandIn;
  const copy = fallback === undefined ? 'undefined' : sourceOfCopy(fallback);
  const lines = isDirect ? [`ort.env.fallback ??= ${copy}.load;`, 'const own = ort;', 'export default ort;'] :
                           [`const own = exportsFor(${copy}, ${feedsKeptLogits});`, 'export default {...ort, ...own};'];
  // webpack passes over a module that only hands exports on, if the application's package.json has `sideEffects: false`.
  lines.push('export const {env, InferenceSession} = own;');
  return [`import ort from '${ORT_ENTRY}';`, `import {copyNamed, exportsFor} from '${RUNTIME_ENTRY}';`, `export * from '${ORT_ENTRY}';`,
    ...lines].join('\n');
}

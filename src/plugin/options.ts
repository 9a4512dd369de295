/** What an application may tell the bundler plugin. */
export interface PluginOptions {
  /** False leaves onnxruntime-web and its wasm out of the build. By default it is the fallback, wherever it is installed. */
  readonly fallback?: boolean;
}

export function checkOptions(options: PluginOptions): void {
  for (const [name, value] of Object.entries(options)) {
    if (name !== 'fallback') throw new TypeError(`The plugin of tfjs-backend-webgpu-custom has no option '${name}'. It has 'fallback'.`);
    if (value !== undefined && typeof value !== 'boolean') {
      throw new TypeError('The plugin\'s option \'fallback\' is true or false. For your own runtime, give false and set env.fallback.');
    }
  }
}

/** A browser caches compiled shaders by their text, across workers and visits, which would shorten some first frames and not others. */

/** Gives every shader of this worker a text that the browser has not seen. */
export function makeShadersCold() {
  const mark = `cold_${crypto.getRandomValues(new Uint32Array(2)).join('_')}`;
  const [gpu, gl] = [globalThis.GPUDevice?.prototype, globalThis.WebGL2RenderingContext?.prototype];
  if (gpu !== undefined) {
    const {createShaderModule} = gpu;
    gpu.createShaderModule = function(descriptor) {
      return createShaderModule.call(this, {...descriptor, code: `${descriptor.code}\nconst ${mark} = 0;\n`});
    };
  }
  if (gl !== undefined) {
    const {shaderSource} = gl;
    gl.shaderSource = function(shader, source) {
      shaderSource.call(this, shader, `${source}\n#define ${mark}\n`);
    };
  }
}

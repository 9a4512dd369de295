/** Collects the shaders of a run, for scripts/naga.js to check with a second implementation of WGSL. */

/** Passes `save` each shader that Dawn accepts, once. A spec may provoke the others, and otherwise they fail the run. */
export function collectShaders(loadDeviceClass, save) {
  const seen = new Set();
  const saving = [];
  beforeAll(async () => {
    const {prototype} = await loadDeviceClass();
    const {createShaderModule} = prototype;
    prototype.createShaderModule = function(descriptor) {
      const module = createShaderModule.call(this, descriptor);
      const {code} = descriptor;
      if (!seen.has(code)) {
        seen.add(code);
        saving.push(module.getCompilationInfo().then(({messages}) => messages.some(({type}) => type === 'error') || save(code)));
      }
      return module;
    };
  });
  afterAll(() => Promise.all(saving));
}

/**
 * Lists what a backend asks of its GPUDevice, by wrapping the device alone. Shaders are neither compiled nor run, so the
 * largest rows take no time on a software adapter, and results mean nothing.
 */

/** Calls `observe(result, ...args)` after each call of a method. */
function after(object, method, observe) {
  const original = object[method].bind(object);
  object[method] = (...args) => {
    const result = original(...args);
    observe(result, ...args);
    return result;
  };
}

/** Gives `heading(text)`, which starts a part of the list, and `takeFiles()`, which gives the texts so far by file name. */
export function recordDispatches(device) {
  let lines = [];
  /** Numbered in the order of first use, so that a changed shader keeps its file and shows as a diff. */
  let shaderFiles = new Map();

  const fileOf = code => {
    if (!shaderFiles.has(code)) shaderFiles.set(code, `${String(shaderFiles.size + 1).padStart(3, '0')}.wgsl`);
    return shaderFiles.get(code);
  };

  function listingPass() {
    let pipeline;
    const groups = [];
    const dispatch = size => {
      const bytes = groups.flatMap(({entries}) => entries.map(({resource}) => resource.size ?? (resource.buffer ?? resource).size ?? '-'));
      lines.push(`${fileOf(pipeline.code)}  workgroups ${size}  bound bytes ${bytes.join(' ')}`);
    };
    return {
      setPipeline: next => pipeline = next,
      setBindGroup: (index, group) => groups[index] = group,
      dispatchWorkgroups: (x, y = 1, z = 1) => dispatch(`${x}x${y}x${z}`),
      dispatchWorkgroupsIndirect: () => dispatch('indirect'),
      end() {},
    };
  }

  device.createShaderModule = ({code}) => ({code, getCompilationInfo: async () => ({messages: []})});
  device.createComputePipeline = ({compute}) => ({code: compute.module.code, getBindGroupLayout: () => ({})});
  device.createComputePipelineAsync = async descriptor => device.createComputePipeline(descriptor);
  device.createBindGroup = ({entries}) => ({entries: [...entries]});
  after(device, 'createCommandEncoder', encoder => {
    encoder.beginComputePass = listingPass;
    after(encoder, 'copyBufferToBuffer', (_, ...args) => lines.push(`copy ${args[4]} bytes`));
    after(encoder, 'clearBuffer', (_, buffer, offset = 0, size = buffer.size - offset) => lines.push(`clear ${size} bytes`));
  });
  after(device.queue, 'submit', () => lines.push('submit'));

  return {
    heading: text => lines.push(`# ${text}`),
    takeFiles() {
      const files = {'dispatches.txt': `${lines.join('\n')}\n`};
      for (const [code, name] of shaderFiles) files[name] = code;
      [lines, shaderFiles] = [[], new Map()];
      return files;
    },
  };
}

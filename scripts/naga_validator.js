/**
 * Run by Deno, whose WebGPU validates WGSL with naga. Reads a JSON list of shaders from stdin, and prints the adapter's
 * features and naga's error for each shader, or null.
 */
/* global Deno */
const adapter = await navigator.gpu.requestAdapter();
if (adapter === null) throw new Error('Deno found no WebGPU adapter.');
const device = await adapter.requestDevice({requiredFeatures: ['shader-f16']});
const errors = [];
for (const code of await new Response(Deno.stdin.readable).json()) {
  device.pushErrorScope('validation');
  device.createShaderModule({code});
  errors.push((await device.popErrorScope())?.message.trim() ?? null);
}
console.log(JSON.stringify({features: [...adapter.features], errors}));

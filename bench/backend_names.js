export const CUSTOM = 'webgpu-custom';
export const STOCK = 'webgpu';
export const WEBGL = 'webgl';

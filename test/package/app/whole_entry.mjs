export * from 'tfjs-backend-webgpu-custom';

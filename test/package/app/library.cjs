/** A CommonJS dependency of the application, which uses the package too. */
exports.capture = require('tfjs-backend-webgpu-custom').capture;
exports.loadOnnxModel = require('tfjs-backend-webgpu-custom/onnx').loadOnnxModel;

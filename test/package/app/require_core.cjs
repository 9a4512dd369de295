const tf = require('@tensorflow/tfjs-core');
const layers = require('@tensorflow/tfjs-layers');
const {capture} = require('tfjs-backend-webgpu-custom/node');
const {loadOnnxModel} = require('tfjs-backend-webgpu-custom/onnx');
require('./models.js');

globalThis.runModels({tf, layers, capture, loadOnnxModel}).then(require('./report.cjs'));

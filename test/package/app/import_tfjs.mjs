import * as tf from '@tensorflow/tfjs';
import {capture} from 'tfjs-backend-webgpu-custom/node';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import './models.js';
import report from './report.cjs';

report(await globalThis.runModels({tf, capture, loadOnnxModel}));

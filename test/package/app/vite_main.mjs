import * as tf from '@tensorflow/tfjs';
import 'tfjs-backend-webgpu-custom';
import {loadOnnxModel} from 'tfjs-backend-webgpu-custom/onnx';
import {capture} from './library.cjs';
import './models.js';

globalThis.findings = globalThis.runModels({tf, capture, loadOnnxModel});

import * as tf from '@tensorflow/tfjs-core';
import * as layers from '@tensorflow/tfjs-layers';
import 'tfjs-backend-webgpu-custom/node';
import {capture, loadOnnxModel} from './library.cjs';
import './models.js';
import report from './report.cjs';

report(await globalThis.runModels({tf, layers, capture, loadOnnxModel}));

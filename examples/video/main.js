/** Paints the edges of an animation, or of the camera's picture. */
import * as tf from '@tensorflow/tfjs-core';
import {edgePainter} from './edges.js';

const element = id => document.getElementById(id);

function animate(context, seconds) {
  const {width, height} = context.canvas;
  context.fillStyle = 'midnightblue';
  context.fillRect(0, 0, width, height);
  context.fillStyle = 'orange';
  context.beginPath();
  context.arc(width * (0.5 + 0.3 * Math.sin(seconds)), height / 2, height / 4, 0, 2 * Math.PI);
  context.fill();
}

async function start() {
  if (!await tf.setBackend('webgpu-custom')) throw new Error('WebGPU did not start. The console says why.');
  const paint = edgePainter(element('output'));
  let source = element('input');
  element('camera').onclick = () => navigator.mediaDevices.getUserMedia({video: true}).then(async srcObject => {
    const video = Object.assign(document.createElement('video'), {srcObject, muted: true});
    await video.play();
    element('input').replaceWith(source = video);
  }).catch(show);
  for (;;) {
    const ms = await new Promise(requestAnimationFrame);
    if (source instanceof HTMLCanvasElement) animate(source.getContext('2d'), ms / 1000);
    paint(source);
  }
}

function show(error) {
  element('error').textContent = error.message;
}

start().catch(show);

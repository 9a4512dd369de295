/** From a canvas or video, through a small model and a custom program, to a canvas. No pixel comes back to JavaScript. */
import * as tf from '@tensorflow/tfjs-core';
import {capture, getMainHeaderString as main, webgpu_util} from 'tfjs-backend-webgpu-custom';

/** Paints a picture's edges over it. */
class GlowProgram {
  variableNames = ['picture', 'edges'];
  uniforms = 'color: vec3<f32>';
  workgroupSize = [64, 1, 1];

  constructor(shape) {
    this.outputShape = shape;
    this.dispatch = webgpu_util.computeDispatch(webgpu_util.flatDispatchLayout(shape), shape, this.workgroupSize);
  }

  getUserCode() {
    return `${main('index')} {
      if (index >= uniforms.size) { return; }
      let strength = smoothstep(0.1, 0.5, getEdgesByOutputIndex(index));
      setOutputAtIndex(index, saturate(mix(getPictureByOutputIndex(index), uniforms.color[index % 3], strength)));
    }`;
  }
}

/** Returns a function that draws one frame of `source` on `canvas`. */
export function edgePainter(canvas, color = [0, 1, 0]) {
  const sobel = tf.tensor4d([1, 1, 0, 2, -1, 1, 2, 0, 0, 0, -2, 0, 1, -1, 0, -2, -1, -1], [3, 3, 1, 2]);
  const model = capture(pixels => {
    const picture = tf.div(pixels, 255);
    const grey = tf.mirrorPad(tf.mean(picture, 2, true), [[1, 1], [1, 1], [0, 0]], 'symmetric');
    const edges = tf.norm(tf.conv2d(grey, sobel, 1, 'valid'), 'euclidean', 2, true);
    const painted = tf.backend().runWebGPUProgram(
        new GlowProgram(picture.shape), [picture, edges], 'float32', [{type: 'float32', data: color}]);
    return tf.engine().makeTensorFromTensorInfo(painted);
  });
  return source => tf.tidy(() => tf.browser.draw(model(tf.browser.fromPixels(source)), canvas));
}

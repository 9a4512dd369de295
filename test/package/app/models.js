/** The application's work. It is a plain script, so that a script tag, `import` and `require` can all load it. */
globalThis.runModels = async ({tf, layers = tf, capture, loadOnnxModel}) => {
  await tf.ready();
  const weights = [tf.tensor([[1, -2], [3, 4]]), tf.tensor([0.5, -30])];
  const dense = layers.sequential({layers: [layers.layers.dense({inputShape: [2], units: 2, activation: 'relu', weights})]});
  let calls = 0;
  const predict = capture(x => {
    calls++;
    return dense.predict(x);
  });
  const first = await predict(tf.tensor([[1, 2]])).array();
  calls = 0;
  const replayed = await predict(tf.tensor([[1, 10]])).array();
  const onnx = await loadOnnxModel('model.onnx');
  const {output} = onnx.execute({input: tf.reshape(tf.range(0, 3 * 224 * 224), [1, 3, 224, 224])});
  return {backend: tf.getBackend(), first, replayed, callsInReplay: calls, onnx: await output.array()};
};
